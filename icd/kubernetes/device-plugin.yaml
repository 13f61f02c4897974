# Runs almacl's device plugin on each node that has the label almacl/daemon=true.
# The daemon itself runs on the node, from the package. docs/kubernetes.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: almacl-device-plugin
  namespace: kube-system
---
# The plugin needs these rights only to label its node with the boards' shells.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: almacl-device-plugin
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: almacl-device-plugin
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: almacl-device-plugin
subjects:
  - kind: ServiceAccount
    name: almacl-device-plugin
    namespace: kube-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: almacl-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: almacl-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: almacl-device-plugin
    spec:
      serviceAccountName: almacl-device-plugin
      priorityClassName: system-node-critical
      nodeSelector:
        almacl/daemon: "true"
      containers:
        - name: plugin
          # Put the name under which you have pushed the image here.
          image: localhost/almacl-device-plugin:latest
          imagePullPolicy: IfNotPresent
          args: [--shares=4, --node=$(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # The operators' socket belongs to the daemon's user.
              add: [DAC_OVERRIDE]
          # The plugin tells the kubelet these paths, so they are the same here as on the node.
          volumeMounts:
            - name: kubelet
              mountPath: /var/lib/kubelet/device-plugins
            - name: operator
              mountPath: /run/almacl-operator
              readOnly: true
            - name: vendors
              mountPath: /etc/OpenCL/vendors
              readOnly: true
      volumes:
        - name: kubelet
          hostPath:
            path: /var/lib/kubelet/device-plugins
            type: Directory
        - name: operator
          hostPath:
            path: /run/almacl-operator
            type: Directory
        - name: vendors
          hostPath:
            path: /etc/OpenCL/vendors
            type: Directory
