# Prometheus alert rules for renderprof's /metrics. The first expects the scrape job to be named renderprof.
groups:
  - name: renderprof
    rules:
      - alert: RenderprofDown
        expr: up{job="renderprof"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not being profiled, or can't be scraped"
          description: See `systemctl status renderprof` on the host.
      - alert: RendererFrozen
        expr: renderprof_stalled_renderers > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A renderer on {{ $labels.instance }} has been stuck in long tasks for minutes"
          description: "`renderprof stalls --since 10m` gives the cause, the page and the function."
      - alert: RendererBlocked
        expr: renderprof_ongoing_stalls{stall_cause="blocked"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A page on {{ $labels.instance }} waits for a request, a dialog or a debugger"
          description: "`renderprof stalls --since 10m` names the page and the function."
      - alert: RendererDied
        expr: >
          increase(renderprof_process_exits_total{process_type=~"renderer|single-process",
          exit_reason=~"signal|crashed|heap-limit|out-of-memory"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A renderer on {{ $labels.instance }} has died: {{ $labels.exit_reason }}"
          description: "`renderprof processes --died --since 15m` names the page and the function."
      - alert: RenderersLackCpu
        expr: >
          sum by (instance, wait_kind) (rate(renderprof_wait_seconds_total{wait_kind=~"starved|throttled"}[10m]))
          > on (instance) group_left clamp_min(sum by (instance) (rate(renderprof_cpu_seconds_total[10m])), 0.1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Browsers on {{ $labels.instance }} are {{ $labels.wait_kind }} for longer than they run"
          description: "`renderprof processes --since 10m` shows which. Throttled ones need a larger quota, and starved ones fewer neighbours."
      - alert: BrowsersLeftBehind
        expr: renderprof_browsers_left_behind > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Browsers on {{ $labels.instance }} still run though their launcher has ended"
          description: "`renderprof processes --left-behind --since 1m` lists them."
      - alert: RenderprofLosesSamples
        expr: >
          sum without (reason) (rate(renderprof_samples_lost_total[10m]))
          > 0.01 * rate(renderprof_samples_taken_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses over 1% of its samples"
          description: "`renderprof status` gives the reason."
      - alert: RenderprofCannotStore
        expr: rate(renderprof_samples_unwritten_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't write its history"
          description: The disk may be full. `renderprof status` gives the error.
      - alert: RenderprofNamesMissing
        expr: >
          rate(renderprof_script_frames_named_total[30m]) < 0.9 * rate(renderprof_script_frames_total[30m])
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Under 90% of JavaScript frames on {{ $labels.instance }} have a name"
          description: "`renderprof doctor` says what would fix it."
      - alert: RenderprofOverBudget
        expr: renderprof_frequency_hertz < renderprof_wanted_frequency_hertz
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has lowered its rate to keep within cpu_budget_percent"
      - alert: RenderprofPushLags
        expr: renderprof_push_lag_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is over five minutes behind with {{ $labels.engine }}"
          description: "`renderprof status` gives the engine's last answer."
      - alert: RenderprofPushSkips
        expr: increase(renderprof_push_skipped_samples_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.engine }} will never get some samples of {{ $labels.instance }}"
          description: The daemon's log gives the cause.
