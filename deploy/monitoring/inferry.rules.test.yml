# For `promtool test rules`. Instance a has the trouble, and the others come near it.
rule_files: [inferry.rules.yml]
evaluation_interval: 1m

tests:
  - name: a daemon is down, but not one that restarts or another job's target
    interval: 1m
    input_series:
      - {series: 'up{job="inferry", instance="a"}', values: 1 0 0 1}
      - {series: 'up{job="inferry", instance="b"}', values: 1 1 0 1}
      - {series: 'up{job="node", instance="c"}', values: 0 0 0 0}
    alert_rule_test:
      - {alertname: InferryDown, eval_time: 1m}
      - alertname: InferryDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: inferry, instance: a, severity: critical}
            exp_annotations: {summary: a does not answer}
      - {alertname: InferryDown, eval_time: 3m}

  - name: a worker stays down, but not one that is replaced
    interval: 1m
    input_series:
      - {series: 'inferry_worker_up{instance="a", device="gpu1"}', values: 1 0 0 0 1}
      - {series: 'inferry_worker_up{instance="a", device="cpu0"}', values: 1 0 1 0 1}
    alert_rule_test:
      - {alertname: InferryWorkerDown, eval_time: 2m}
      - alertname: InferryWorkerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, device: gpu1, severity: warning}
            exp_annotations: {summary: gpu1 on a has no worker}
      - {alertname: InferryWorkerDown, eval_time: 4m}

  - name: workers keep dying, but not for one bad request or before the daemon restarted
    interval: 1m
    input_series:
      - {series: 'inferry_worker_restarts_total{instance="a", device="cpu0"}', values: 0x15 1+1x7 8x20}
      - {series: 'inferry_worker_restarts_total{instance="b", device="cpu0"}', values: 9x15 14x30}
      - {series: 'inferry_worker_restarts_total{instance="c", device="cpu0"}', values: 40x15 0x30}
    alert_rule_test:
      - {alertname: InferryRestartLoop, eval_time: 19m}
      - alertname: InferryRestartLoop
        eval_time: 23m
        exp_alerts:
          - exp_labels: {instance: a, device: cpu0, severity: warning}
            exp_annotations: {summary: cpu0 on a keeps losing its worker}
      - {alertname: InferryRestartLoop, eval_time: 40m}

  - name: a full queue refuses once, but not long ago
    interval: 1m
    input_series:
      - {series: 'inferry_queue_full_total{instance="a", model="m"}', values: 0 0 1x10}
      - {series: 'inferry_queue_full_total{instance="b", model="m"}', values: 7x12}
    alert_rule_test:
      - {alertname: InferryQueueFull, eval_time: 1m}
      - alertname: InferryQueueFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, model: m, severity: warning}
            exp_annotations: {summary: The queue of m on a turned requests away}
      - {alertname: InferryQueueFull, eval_time: 8m}

  - name: 2 in 100 requests are slow, but not 1 in 200 or an idle model
    interval: 1m
    input_series:
      - {series: 'inferry_request_seconds_bucket{instance="a", model="m", le="1"}', values: 0+98x12}
      - {series: 'inferry_request_seconds_bucket{instance="a", model="m", le="2.5"}', values: 0+100x12}
      - {series: 'inferry_request_seconds_bucket{instance="a", model="m", le="+Inf"}', values: 0+100x12}
      - {series: 'inferry_request_seconds_bucket{instance="b", model="m", le="1"}', values: 0+199x12}
      - {series: 'inferry_request_seconds_bucket{instance="b", model="m", le="2.5"}', values: 0+200x12}
      - {series: 'inferry_request_seconds_bucket{instance="b", model="m", le="+Inf"}', values: 0+200x12}
      - {series: 'inferry_request_seconds_bucket{instance="c", model="m", le="1"}', values: 0x12}
      - {series: 'inferry_request_seconds_bucket{instance="c", model="m", le="2.5"}', values: 9x12}
      - {series: 'inferry_request_seconds_bucket{instance="c", model="m", le="+Inf"}', values: 9x12}
    alert_rule_test:
      - {alertname: InferryHighLatency, eval_time: 10m}
      - alertname: InferryHighLatency
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, model: m, severity: warning}
            exp_annotations: {summary: Over 1% of the requests to m on a are slow}

  - name: the daemon fails 6 in 100 requests, but not 4, or those that are wrong
    interval: 1m
    input_series:
      - {series: 'inferry_requests_total{instance="a", model="m", code="OK"}', values: 0+94x7}
      - {series: 'inferry_requests_total{instance="a", model="m", code="INTERNAL"}', values: 0+2x7}
      - {series: 'inferry_requests_total{instance="a", model="m", code="UNAVAILABLE"}', values: 0+2x7}
      - {series: 'inferry_requests_total{instance="a", model="m", code="DEADLINE_EXCEEDED"}', values: 0+2x7}
      - {series: 'inferry_requests_total{instance="b", model="m", code="OK"}', values: 0+46x7}
      - {series: 'inferry_requests_total{instance="b", model="m", code="UNAVAILABLE"}', values: 0+4x7}
      - {series: 'inferry_requests_total{instance="b", model="m", code="INVALID_ARGUMENT"}', values: 0+50x7}
    alert_rule_test:
      - {alertname: InferryFailures, eval_time: 5m}
      - alertname: InferryFailures
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, model: m, severity: critical}
            exp_annotations: {summary: Over 5% of the requests to m on a fail}

  - name: a model is warm nowhere, but not on one device of two, or in its first load
    interval: 1m
    input_series:
      - {series: 'inferry_model_info{instance="a", model="m", version="1"}', values: 1x3}
      - {series: 'inferry_model_warm{instance="a", model="m", device="cpu0"}', values: 1 0 0 1}
      - {series: 'inferry_model_warm{instance="a", model="m", device="gpu1"}', values: 0x3}
      - {series: 'inferry_model_info{instance="b", model="m", version="1"}', values: 1x3}
      - {series: 'inferry_model_warm{instance="b", model="m", device="cpu0"}', values: 1x3}
      - {series: 'inferry_model_warm{instance="b", model="m", device="gpu1"}', values: 0x3}
      - {series: 'inferry_model_warm{instance="b", model="idle", device="cpu0"}', values: 0x3}
      - {series: 'inferry_model_standby{instance="b", model="idle", device="cpu0"}', values: 1x3}
      - {series: 'inferry_model_info{instance="b", model="idle"}', values: 1x3}
      - {series: 'inferry_model_warm{instance="b", model="new", device="cpu0"}', values: 0x3}
    alert_rule_test:
      - {alertname: InferryModelCold, eval_time: 1m}
      - alertname: InferryModelCold
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, model: m, severity: critical}
            exp_annotations: {summary: No device on a can run m}
      - {alertname: InferryModelCold, eval_time: 3m}

  - name: a model stays broken, but not one that is mended soon
    interval: 1m
    input_series:
      - {series: 'inferry_model_load_failed{instance="a", model="m"}', values: 1x5}
      - {series: 'inferry_model_load_failed{instance="a", model="mended"}', values: 1 1 1 0x2}
    alert_rule_test:
      - {alertname: InferryLoadFailed, eval_time: 4m}
      - alertname: InferryLoadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, model: m, severity: warning}
            exp_annotations: {summary: m does not load on a}

  - name: a daemon serves nothing, but not one that compiled for long or is down
    interval: 1m
    input_series:
      - {series: 'up{job="inferry", instance="a"}', values: 1x30}
      - {series: 'up{job="inferry", instance="b"}', values: 1x30}
      - {series: 'inferry_model_info{job="inferry", instance="b", model="m"}', values: _x25 1x5}
      - {series: 'up{job="inferry", instance="c"}', values: 0x30}
    alert_rule_test:
      - {alertname: InferryNoModel, eval_time: 29m}
      - alertname: InferryNoModel
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: inferry, instance: a, severity: warning}
            exp_annotations: {summary: a serves no model}

  - name: means are for each batch, and absent while there is none
    interval: 1m
    input_series:
      - {series: 'inferry_batch_size_sum{model="m"}', values: 0+240x10}
      - {series: 'inferry_batch_size_count{model="m"}', values: 0+60x10}
      - {series: 'inferry_batch_size_sum{model="idle"}', values: 8x10}
      - {series: 'inferry_batch_size_count{model="idle"}', values: 2x10}
      - {series: 'inferry_device_stage_seconds_sum{device="cpu0", stage="h2d"}', values: 0+15x10}
      - {series: 'inferry_device_stage_seconds_sum{device="cpu0", stage="compute"}', values: 0+30x10}
      - {series: 'inferry_device_stage_seconds_count{device="cpu0", stage="compute"}', values: 0+60x10}
    promql_expr_test:
      - expr: instance_model:inferry_batch_size:mean5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{model="m"}', value: 4}]
      - expr: instance_device_stage:inferry_device_stage_seconds:mean5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{device="cpu0", stage="compute"}', value: 0.5}]
      - expr: instance_device:inferry_device_busy:ratio_rate5m + 0
        eval_time: 10m
        exp_samples: [{labels: '{device="cpu0"}', value: 0.75}]
