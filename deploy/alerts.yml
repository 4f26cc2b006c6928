# Prometheus alerts for Duta. Name this file in `rule_files`, and call the scrape job `duta`.
# The thresholds and times are starting points.
groups:
  - name: duta
    rules:
      - alert: DutaNotReady
        expr: up{job="duta"} == 0 or duta_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is down, or takes no messages."
      - alert: DutaLostCommits
        expr: increase(duta_lost_commits_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "PostgreSQL has lost commits in a failover. The log names the tasks."
      - alert: DutaReloadFailed
        expr: duta_config_last_reload_successful == 0
        labels: { severity: critical }
        annotations:
          summary: "The configuration is not wholly in force, so a deleted key may still work. Run duta admin status."
      - alert: DutaDiskFilling
        expr: duta_store_free_bytes < 2e9
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The store has less than 2 GB of room left."
      - alert: DutaRestartNeeded
        expr: duta_config_restart_needed == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "A change to a listener or to the store waits for a restart."
      - alert: DutaSourceDown
        expr: duta_source_down == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Calls of {{ $labels.agent }}/{{ $labels.source }} fail fast."
      - alert: DutaSourceStale
        expr: duta_source_current == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }}/{{ $labels.source }} has not loaded, or is served in its last good form."
      - alert: DutaCredentialRefused
        expr: sum by (agent, source) (rate(duta_source_responses_total{status="401"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }}/{{ $labels.source }} answers 401. A credential may have expired."
      - alert: DutaSkillFailing
        expr: >-
          sum by (agent, skill) (rate(duta_skill_turns_total{state="failed"}[10m]))
          / sum by (agent, skill) (rate(duta_skill_turns_total[10m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a tenth of the calls of {{ $labels.agent }}/{{ $labels.skill }} fail."
      - alert: DutaSkillSlow
        expr: histogram_quantile(0.95, sum by (agent, skill, le) (rate(duta_skill_turn_duration_seconds_bucket[10m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One call in twenty of {{ $labels.agent }}/{{ $labels.skill }} takes over 10 s."
      - alert: DutaCallerRefused
        expr: sum by (caller) (rate(duta_caller_refusals_total[10m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.caller }} is refused more than once a second."
      - alert: DutaCallsWaiting
        expr: duta_calls_waiting > 0 or duta_budget_waiting > 0 or duta_source_calls_waiting > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Calls keep waiting for the cores, a budget or a source."
      - alert: DutaStoreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(duta_commit_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One commit in a hundred takes over half a second."
      - alert: DutaUpkeepFailing
        expr: increase(duta_upkeep_failures_total[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Purging or expiring keeps failing. The log has the cause."
      - alert: DutaWebhooksFailing
        expr: max(duta_webhooks_failing) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Some webhooks keep failing. The console lists them."
      - alert: DutaApprovalsWaiting
        expr: max(duta_approvals_waiting) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Calls have waited for an approval for an hour."
