# Prometheus alert rules for `hydrad metrics`. List this file under `rule_files`.
groups:
  - name: hydrad
    rules:
      - alert: HydradDown
        expr: hydrad_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The daemon on {{ $labels.instance }} does not answer

      - alert: HydradExporterAbsent
        # One that has gone within the hour, by name; or no exporter at all.
        expr: (max_over_time(hydrad_up[1h]) unless hydrad_up) or absent_over_time(hydrad_up[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No figures come from `hydrad metrics` {{ $labels.instance }}

      - alert: HydradUnhealthy
        expr: hydrad_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Run `hydrad doctor` on {{ $labels.instance }}

      - alert: AgentContextCritical
        # An assumed window can be wrong by five times.
        expr: hydrad_session_mode >= 4 unless hydrad_session_window_assumed == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Session {{ $labels.session }} in {{ $labels.project }} is nearly out of context

      - alert: AgentWaiting
        expr: hydrad_session_activity{activity="waiting"} == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Session {{ $labels.session }} in {{ $labels.project }} waits for a person

      - alert: AgentStuck
        expr: hydrad_session_activity{activity=~"stalled|looping|failed|limited"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Session {{ $labels.session }} in {{ $labels.project }} is {{ $labels.activity }}

      - alert: AgentDied
        expr: increase(hydrad_sessions_ended_total{reason="died"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An agent's process on {{ $labels.instance }} went without a goodbye

      - alert: AgentQuotaNearlyUsed
        expr: hydrad_quota_used_ratio >= 0.9
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} has used {{ $value | humanizePercentage }} of its {{ $labels.window }} limit"

      - alert: AgentQuotaRunningOut
        expr: hydrad_quota_runs_out_timestamp_seconds - time() < 1800 unless hydrad_quota_used_ratio >= 1
        labels: {severity: info}
        annotations:
          summary: At this pace {{ $labels.agent }} uses up its {{ $labels.window }} limit within half an hour

      - alert: StandingBudgetNearlySpent
        expr: hydrad_budget_state == 1
        labels: {severity: info}
        annotations:
          summary: The budget {{ $labels.budget }} on {{ $labels.instance }} is nearly spent {{ $labels.session }}

      - alert: StandingBudgetSpent
        expr: hydrad_budget_state == 2
        labels: {severity: warning}
        annotations:
          summary: The budget {{ $labels.budget }} on {{ $labels.instance }} is spent {{ $labels.session }}
          description: Run `hydrad budgets` there, which says how to go on.

      - alert: AgentBudgetNearlySpent
        expr: hydrad_run_spent_ratio{limit!~"recursion_depth|stall|repeats"} >= 0.8 < 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.run }} has spent {{ $value | humanizePercentage }} of its {{ $labels.limit }}"

      - alert: AgentBudgetExceeded
        expr: increase(hydrad_limits_exceeded_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A run was stopped by its {{ $labels.limit }} limit
