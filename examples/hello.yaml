# The pod of `make demo`: it reads one host directory and writes to another.
apiVersion: v1
kind: Pod
metadata:
  name: hello
spec:
  hostNetwork: true
  restartPolicy: Never
  containers:
    - name: hello
      image: example.com/busybox:1
      command: [sh, -c, "cat /in/greeting; echo Hello from the pod >/out/reply"]
      volumeMounts:
        - {name: in, mountPath: /in, readOnly: true}
        - {name: out, mountPath: /out}
  volumes:
    - {name: in, hostPath: {path: /tmp/podrun-demo/in, type: Directory}}
    - {name: out, hostPath: {path: /tmp/podrun-demo/out, type: DirectoryOrCreate}}
