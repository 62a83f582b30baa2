# Stands in for kubeadm's /etc/kubernetes/manifests/kube-apiserver.yaml. See docs/control-plane.md.
# Replace the image, and 192.0.2.10 by this node's address.
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
  namespace: kube-system
  labels:
    component: kube-apiserver
    tier: control-plane
  annotations:
    kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.10:6443
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  securityContext:
    # kubeadm's keys are readable by root alone.
    runAsUser: 0
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: kube-apiserver
    # kubeadm reads the cluster's version from the tag, so it names the release that is served.
    image: pintle:v1.34.3
    imagePullPolicy: IfNotPresent
    args:
    - --advertise-address=192.0.2.10
    - --allow-privileged=true
    - --authorization-mode=Node,RBAC
    - --client-ca-file=/etc/kubernetes/pki/ca.crt
    - --emulated-version=1.34
    - --enable-admission-plugins=NodeRestriction
    - --enable-bootstrap-token-auth=true
    - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
    - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
    - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
    - --etcd-servers=https://127.0.0.1:2379
    - --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
    - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
    - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
    - --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
    - --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
    - --requestheader-allowed-names=front-proxy-client
    - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
    - --requestheader-extra-headers-prefix=X-Remote-Extra-
    - --requestheader-group-headers=X-Remote-Group
    - --requestheader-username-headers=X-Remote-User
    - --secure-port=6443
    - --service-account-issuer=https://kubernetes.default.svc.cluster.local
    - --service-account-key-file=/etc/kubernetes/pki/sa.pub
    - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
    - --service-cluster-ip-range=10.96.0.0/12
    - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
    - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
    # The server listens only once it has loaded etcd. This gives it four minutes, as kubeadm does.
    startupProbe:
      httpGet: {host: 192.0.2.10, port: 6443, path: /livez, scheme: HTTPS}
      periodSeconds: 2
      timeoutSeconds: 15
      failureThreshold: 120
    livenessProbe:
      httpGet: {host: 192.0.2.10, port: 6443, path: /livez, scheme: HTTPS}
      timeoutSeconds: 15
      failureThreshold: 8
    readinessProbe:
      httpGet: {host: 192.0.2.10, port: 6443, path: /readyz, scheme: HTTPS}
      periodSeconds: 1
      timeoutSeconds: 15
    resources:
      requests:
        cpu: 100m
    volumeMounts:
    - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
  volumes:
  - name: pki
    hostPath: {path: /etc/kubernetes/pki, type: Directory}
