# First make a token:
#   kubectl create secret generic inferry-tokens --from-literal=tokens=$(openssl rand -hex 32)
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: inferry
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # Only tflite is chosen unasked, so that this takes no model from Triton's runtime.
  supportedModelFormats:
    - {name: tflite, autoSelect: true}
    - {name: onnx, version: "1"}
    - {name: triton, version: "2"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: inferry:local
      args:
        - --listen=0.0.0.0
        - --token-file=/run/secrets/inferry/tokens
        - --http-port=8080
        - --grpc-port=9000
        - --shutdown-delay=10
        - --model-repository=/mnt/models
      env:
        # Or else the driver starts a thread for each core of the node.
        - name: POCL_MAX_PTHREAD_COUNT
          valueFrom:
            resourceFieldRef: {resource: requests.cpu}
      # KServe's own probe only tries the port, which opens before the models have loaded.
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      resources:
        requests: {cpu: "2", memory: 1Gi}
        limits: {memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 990
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: kernels, mountPath: /var/cache/inferry}
        - {name: scratch, mountPath: /tmp}
        - {name: tokens, mountPath: /run/secrets/inferry, readOnly: true}
  volumes:
    - {name: kernels, emptyDir: {}}
    - {name: scratch, emptyDir: {}}
    - {name: tokens, secret: {secretName: inferry-tokens}}
