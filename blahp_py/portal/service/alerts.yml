# Prometheus alert rules. Add this file to rule_files, and name the scrape job blahp-py.
groups:
  - name: blahp-py
    rules:
      - alert: BlahpServiceDown
        expr: up{job="blahp-py"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "blahp-py serve does not answer on {{ $labels.instance }}. Jobs run on, unwatched."

      - alert: BlahpArchiveDown
        expr: blahp_py_archive_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its archive. The service's log says why."

      - alert: BlahpArchiveStale
        expr: blahp_py_archive_age_seconds > 60 unless on (instance) blahp_py_archive_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The archive is behind {{ $labels.gateway }}, and so are these metrics."

      - alert: BlahpSourceFaulty
        expr: blahp_py_archive_faulty_sources > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A ledger or a schedd's file on {{ $labels.gateway }} cannot be copied. The portal names it."

      - alert: BlahpSlurmNotPolled
        expr: blahp_py_slurm_poll_age_seconds > 300 unless on (gateway) blahp_py_archive_age_seconds > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Slurm has not listed the jobs of {{ $labels.username }} on {{ $labels.gateway }}. Check Slurm and the gridmanager."

      - alert: BlahpSlurmErrors
        expr: rate(blahp_py_slurm_call_errors_total[10m]) / rate(blahp_py_slurm_call_seconds_count[10m]) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most {{ $labels.operation }} requests from {{ $labels.gateway }} to Slurm fail."

      - alert: BlahpSlurmSlow
        expr: rate(blahp_py_slurm_call_seconds_sum[10m]) / rate(blahp_py_slurm_call_seconds_count[10m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Slurm takes over 10 s for {{ $labels.operation }} requests from {{ $labels.gateway }}."

      # Preemption, a time limit, a removal and a payload's own exit code are no fault of the site's.
      - alert: BlahpAttemptsFailing
        expr: |
          sum by (gateway, cluster) (increase(blahp_py_attempts_ended_total{outcome=~".*_failure|not_submitted|unknown"}[30m]))
            > 10 + 0.2 * sum by (gateway, cluster) (increase(blahp_py_attempts_ended_total[30m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Many attempts from {{ $labels.gateway }} fail on cluster {{ $labels.cluster }}. See blahp-py jobs."

      # The guard's first block passes in 10 minutes, and a node that fails its trials stays blocked nearly all the time.
      - alert: BlahpBlackHole
        expr: max_over_time(blahp_py_blocked_nodes{source="guard"}[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Jobs from {{ $labels.gateway }} keep failing on a node. See blahp-py nodes, and tell its owners."

      - alert: BlahpOrphansLeft
        expr: increase(blahp_py_decisions_total{policy="orphans"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gateway }} has jobs or folders that HTCondor may not want. See its syslog and blahp-py audit."

      # A job's reason changes as it moves along, so the reasons are summed. Held jobs and a downtime do not count.
      - alert: BlahpWaitsBesideIdleCores
        expr: sum by (gateway, vo) (blahp_py_waiting_jobs_beside_idle_cores) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pilots of the VO '{{ $labels.vo }}' wait on {{ $labels.gateway }} beside idle cores. See blahp-py why."

      # Owners may well fill the cluster for hours.
      - alert: BlahpNothingRuns
        expr: |
          sum by (gateway) (blahp_py_jobs{state="idle"}) > 0
            and sum by (gateway) (blahp_py_jobs{state="running"}) == 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "Jobs from {{ $labels.gateway }} have waited for 12 hours, and none runs."
