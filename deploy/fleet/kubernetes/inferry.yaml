# Serves the models in the image. The autoscaler owns the number of replicas. First make a token:
#   kubectl create secret generic inferry-tokens --from-literal=tokens=$(openssl rand -hex 32)
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferry
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: inferry}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # More than the startup probe allows.
  progressDeadlineSeconds: 2100
  template:
    metadata:
      labels: {app.kubernetes.io/name: inferry}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      automountServiceAccountToken: false
      # More than --shutdown-delay and shutdown_grace_seconds together.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 990
        runAsGroup: 990
        fsGroup: 990
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: inferry}
      containers:
        - name: inferry
          image: inferry:local
          args:
            - --listen=0.0.0.0
            - --token-file=/run/secrets/inferry/tokens
            # Requests still come until every node has heard that the pod is leaving.
            - --shutdown-delay=10
            - /var/lib/inferry/models
          env:
            # Or else the driver starts a thread for each core of the node.
            - name: POCL_MAX_PTHREAD_COUNT
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # A new pod compiles its kernels, which may take compile_limit_seconds.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # Not readiness: the daemon replaces a lost worker sooner than a restart would.
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          # A limit on CPU would stall a batch half-way.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/inferry}
            - {name: scratch, mountPath: /tmp}
            - {name: tokens, mountPath: /run/secrets/inferry, readOnly: true}
      volumes:
        - {name: kernels, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: tokens, secret: {secretName: inferry-tokens}}
---
apiVersion: v1
kind: Service
metadata:
  name: inferry
spec:
  selector: {app.kubernetes.io/name: inferry}
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
# Resolves to each ready pod, for gRPC clients that balance their own calls.
apiVersion: v1
kind: Service
metadata:
  name: inferry-pods
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: inferry}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inferry
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inferry}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inferry
spec:
  maxUnavailable: 1
  # A pod with no working model must not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: inferry}
