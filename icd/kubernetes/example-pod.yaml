# A pod with one share of a board. Its image needs an OpenCL loader, and nothing of almacl's.
apiVersion: v1
kind: Pod
metadata:
  name: almacl-example
spec:
  restartPolicy: Never
  # Leave this out to take a board of any kind.
  nodeSelector:
    almacl/shell-virtual: "true"
  containers:
    - name: program
      # Put your own image and command here. This one stands for an image with examples/c/add.c.
      image: localhost/opencl-program:latest
      imagePullPolicy: IfNotPresent
      command: [/bin/add]
      resources:
        limits:
          almacl/fpga: 1
      securityContext:
        runAsUser: 1234
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
