groups:
  # One group, so that the alerts see what was recorded in the same round.
  - name: inferry
    rules:
      - record: instance_model:inferry_requests:rate5m
        expr: sum without (code) (rate(inferry_requests_total[5m]))

      # Not the failures that a client brings on itself.
      - record: instance_model:inferry_failures:ratio_rate5m
        expr: |
          sum without (code) (rate(inferry_requests_total{code=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
            / (instance_model:inferry_requests:rate5m > 0)

      - record: instance_model:inferry_request_seconds:p99_5m
        expr: histogram_quantile(0.99, rate(inferry_request_seconds_bucket[5m])) >= 0

      - record: instance_model:inferry_batch_size:mean5m
        expr: rate(inferry_batch_size_sum[5m]) / (rate(inferry_batch_size_count[5m]) > 0)

      - record: instance_device_stage:inferry_device_stage_seconds:mean5m
        expr: |
          rate(inferry_device_stage_seconds_sum[5m])
            / (rate(inferry_device_stage_seconds_count[5m]) > 0)

      - record: instance_device:inferry_device_busy:ratio_rate5m
        expr: sum without (stage) (rate(inferry_device_stage_seconds_sum[5m]))

      - alert: InferryDown
        expr: up{job="inferry"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # A device gets up to 2 minutes to open.
      - alert: InferryWorkerDown
        expr: inferry_worker_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has no worker"

      # Finding one bad request may cost five workers.
      - alert: InferryRestartLoop
        expr: round(increase(inferry_worker_restarts_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} keeps losing its worker"

      - alert: InferryQueueFull
        expr: increase(inferry_queue_full_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.model }} on {{ $labels.instance }} turned requests away"

      - alert: InferryHighLatency
        expr: instance_model:inferry_request_seconds:p99_5m > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the requests to {{ $labels.model }} on {{ $labels.instance }} are slow"

      - alert: InferryFailures
        expr: instance_model:inferry_failures:ratio_rate5m > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.model }} on {{ $labels.instance }} fail"

      # A model has no inferry_model_info during its first load, which may take long.
      - alert: InferryModelCold
        expr: |
          max without (device) (inferry_model_warm) == 0
            and on (job, instance, model) inferry_model_info
            unless on (job, instance, model) inferry_model_standby == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No device on {{ $labels.instance }} can run {{ $labels.model }}"

      # A model that is still being copied in may fail once.
      - alert: InferryLoadFailed
        expr: inferry_model_load_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} does not load on {{ $labels.instance }}"

      # As long as compiling a model may take.
      - alert: InferryNoModel
        expr: up{job="inferry"} == 1 unless on (job, instance) inferry_model_info
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves no model"
