# kube-proxy for a node that has no add-on manager: `podrun play kube-proxy.yaml`.
apiVersion: v1
kind: Pod
metadata:
  name: kube-proxy
  namespace: kube-system
spec:
  hostNetwork: true
  containers:
    - name: kube-proxy
      image: registry.k8s.io/kube-proxy:v1.34.3
      command: [kube-proxy, --kubeconfig=/etc/kubernetes/proxy.conf, --hostname-override=$(NODE)]
      env:
        - name: NODE
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
      securityContext: {privileged: true}
      volumeMounts:
        - {name: credentials, mountPath: /etc/kubernetes, readOnly: true}
        - {name: modules, mountPath: /lib/modules, readOnly: true}
        - {name: lock, mountPath: /run/xtables.lock}
        - {name: sys, mountPath: /sys}
  volumes:
    - {name: credentials, hostPath: {path: /etc/kubernetes, type: Directory}}
    - {name: modules, hostPath: {path: /lib/modules}}
    - {name: lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
    - {name: sys, hostPath: {path: /sys}}
