# Serves shapes.tflite from the folder "shapes" of the volume claim "models".
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: shapes
  annotations:
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 8
    # More than --shutdown-delay and shutdown_grace_seconds together.
    terminationGracePeriodSeconds: 45
    model:
      runtime: inferry
      modelFormat: {name: tflite}
      protocolVersion: v2
      storageUri: pvc://models/shapes
