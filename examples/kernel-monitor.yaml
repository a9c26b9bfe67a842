# Reports the kernel messages that match a list of patterns, as node-problem-detector does.
# Under `podrun play --watch`, an edit to the patterns takes effect with no restart.
apiVersion: v1
kind: ConfigMap
metadata: {name: kernel-problems, namespace: kube-system}
data:
  patterns: |
    blocked for more than
    Out of memory
    EXT4-fs error
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kernel-monitor, namespace: kube-system}
spec:
  selector: {matchLabels: {app: kernel-monitor}}
  template:
    metadata: {labels: {app: kernel-monitor}}
    spec:
      hostNetwork: true
      containers:
        - name: monitor
          image: busybox:1.37
          command: [sh, -c]
          args:
            - |
              while read -r line; do
                echo "$line" | grep -F -f /config/patterns
              done </dev/kmsg
          securityContext: {privileged: true}
          resources: {limits: {memory: 32Mi}}
          volumeMounts:
            - {name: log, mountPath: /dev/kmsg, readOnly: true}
            - {name: config, mountPath: /config}
      volumes:
        - {name: log, hostPath: {path: /dev/kmsg}}
        - {name: config, configMap: {name: kernel-problems}}
