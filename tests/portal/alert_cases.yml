# For `promtool test rules`. Each case lists all of the alerts that fire.
rule_files: [../../blahp_py/portal/service/alerts.yml]
tests:
  - name: a service that stays down
    interval: 1m
    input_series:
      - {series: 'up{job="blahp-py", instance="a"}', values: 1 0x10}
      - {series: 'up{job="other", instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: &firing sum by (alertname, gateway) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="BlahpServiceDown"}', value: 1}

  - name: a database outage is one alert
    interval: 1m
    input_series:
      - {series: 'blahp_py_archive_up{instance="a"}', values: 0x20}
      - {series: 'blahp_py_archive_age_seconds{instance="a", gateway="ce1"}', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BlahpArchiveDown"}', value: 1}

  - name: a stale archive is not blamed on Slurm
    interval: 1m
    input_series:
      - {series: 'blahp_py_archive_age_seconds{gateway="ce1"}', values: 0+60x20}
      - {series: 'blahp_py_slurm_poll_age_seconds{gateway="ce1", username="pilot"}', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BlahpArchiveStale", gateway="ce1"}', value: 1}

  - name: polls stop while the archive is current
    interval: 1m
    input_series:
      - {series: 'blahp_py_archive_age_seconds{gateway="ce1"}', values: 2x20}
      - {series: 'blahp_py_slurm_poll_age_seconds{gateway="ce1", username="pilot"}', values: 0+60x20}
      - {series: 'blahp_py_slurm_poll_age_seconds{gateway="ce1", username="pilot2"}', values: 60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="BlahpSlurmNotPolled", gateway="ce1"}', value: 1}

  - name: a source that stays faulty
    interval: 1m
    input_series:
      - {series: 'blahp_py_archive_faulty_sources{gateway="ce1"}', values: 1x20}
      - {series: 'blahp_py_archive_faulty_sources{gateway="ce2"}', values: 1x5 0x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BlahpSourceFaulty", gateway="ce1"}', value: 1}

  - name: ce1's requests fail, ce2's are slow, and ce3 makes none
    interval: 1m
    input_series:
      - {series: 'blahp_py_slurm_call_seconds_count{gateway="ce1"}', values: 0+10x30}
      - {series: 'blahp_py_slurm_call_seconds_sum{gateway="ce1"}', values: 0+5x30}
      - {series: 'blahp_py_slurm_call_errors_total{gateway="ce1"}', values: 0+8x30}
      - {series: 'blahp_py_slurm_call_seconds_count{gateway="ce2"}', values: 0+10x30}
      - {series: 'blahp_py_slurm_call_seconds_sum{gateway="ce2"}', values: 0+150x30}
      - {series: 'blahp_py_slurm_call_errors_total{gateway="ce2"}', values: 0+1x30}
      - {series: 'blahp_py_slurm_call_seconds_count{gateway="ce3"}', values: 9x30}
      - {series: 'blahp_py_slurm_call_seconds_sum{gateway="ce3"}', values: 900x30}
      - {series: 'blahp_py_slurm_call_errors_total{gateway="ce3"}', values: 9x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="BlahpSlurmErrors", gateway="ce1"}', value: 1}
          - {labels: '{alertname="BlahpSlurmSlow", gateway="ce2"}', value: 1}

  - name: failures count, but not preemptions or a few among many
    interval: 1m
    input_series:
      - {series: 'blahp_py_attempts_ended_total{gateway="ce1", outcome="launch_failure"}', values: 0+5x40}
      - {series: 'blahp_py_attempts_ended_total{gateway="ce1", outcome="exited"}', values: 0+5x40}
      - {series: 'blahp_py_attempts_ended_total{gateway="ce2", outcome="preempted"}', values: 0+50x40}
      - {series: 'blahp_py_attempts_ended_total{gateway="ce3", outcome="node_failure"}', values: 0+5x40}
      - {series: 'blahp_py_attempts_ended_total{gateway="ce3", outcome="exited"}', values: 0+100x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="BlahpAttemptsFailing", gateway="ce1"}', value: 1}

  - name: jobs wait and none runs
    interval: 4m
    input_series:
      - {series: 'blahp_py_jobs{gateway="ce1", state="idle"}', values: 5x200}
      - {series: 'blahp_py_jobs{gateway="ce1", state="running"}', values: 0x200}
      - {series: 'blahp_py_jobs{gateway="ce2", state="idle"}', values: 5x200}
      - {series: 'blahp_py_jobs{gateway="ce2", state="running"}', values: 1x200}
      - {series: 'blahp_py_jobs{gateway="ce3", state="idle"}', values: 0x200}
      - {series: 'blahp_py_jobs{gateway="ce3", state="running"}', values: 0x200}
    promql_expr_test:
      - expr: *firing
        eval_time: 11h
        exp_samples: []
      - expr: *firing
        eval_time: 13h
        exp_samples:
          - {labels: '{alertname="BlahpNothingRuns", gateway="ce1"}', value: 1}

  - name: a node that fails its trials, and one that passes its first
    interval: 1m
    input_series:
      - {series: 'blahp_py_blocked_nodes{gateway="ce1", source="guard"}', values: 1x9 0x1 1x30}
      - {series: 'blahp_py_blocked_nodes{gateway="ce2", source="guard"}', values: 1x9 0x32}
      - {series: 'blahp_py_blocked_nodes{gateway="ce2", source="admin"}', values: 5x42}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BlahpBlackHole", gateway="ce1"}', value: 1}

  - name: possible orphans that the gateway leaves to an admin
    interval: 1m
    input_series:
      - {series: 'blahp_py_decisions_total{gateway="ce1", policy="orphans", action="brake"}', values: 0x9 1x100}
      - {series: 'blahp_py_decisions_total{gateway="ce2", policy="node", action="block"}', values: 0x9 1x100}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="BlahpOrphansLeft", gateway="ce1"}', value: 1}
      - expr: *firing
        eval_time: 90m
        exp_samples: []

  - name: a VO that waits beside idle cores for changing reasons, and one that waits for a full cluster
    interval: 1m
    input_series:
      - {series: 'blahp_py_waiting_jobs_beside_idle_cores{gateway="ce1", vo="cms", reason="router"}', values: 1x19 0x40}
      - {series: 'blahp_py_waiting_jobs_beside_idle_cores{gateway="ce1", vo="cms", reason="idle_cap"}', values: 0x19 1x40}
      - {series: 'blahp_py_waiting_jobs_beside_idle_cores{gateway="ce1", vo="atlas", reason="resources"}', values: 5x9 0x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BlahpWaitsBesideIdleCores", gateway="ce1"}', value: 1}
