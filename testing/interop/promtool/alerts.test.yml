# The alerts that work out a rate or a ratio fire for the series that is in trouble, and no other.
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'duta_skill_turns_total{agent="a",skill="good",state="completed"}', values: 0+100x40 }
      - { series: 'duta_skill_turns_total{agent="a",skill="good",state="failed"}', values: 0+1x40 }
      - { series: 'duta_skill_turns_total{agent="a",skill="bad",state="completed"}', values: 0+4x40 }
      - { series: 'duta_skill_turns_total{agent="a",skill="bad",state="failed"}', values: 0+1x40 }
      - { series: 'duta_skill_turn_duration_seconds_bucket{agent="a",skill="good",le="10.0"}', values: 0+101x40 }
      - { series: 'duta_skill_turn_duration_seconds_bucket{agent="a",skill="good",le="+Inf"}', values: 0+101x40 }
      - { series: 'duta_skill_turn_duration_seconds_bucket{agent="a",skill="bad",le="10.0"}', values: 0+1x40 }
      - { series: 'duta_skill_turn_duration_seconds_bucket{agent="a",skill="bad",le="30.0"}', values: 0+5x40 }
      - { series: 'duta_skill_turn_duration_seconds_bucket{agent="a",skill="bad",le="+Inf"}', values: 0+5x40 }
      - { series: 'duta_source_responses_total{agent="a",source="openapi",status="401"}', values: 0+1x40 }
      - { series: 'duta_source_responses_total{agent="b",source="openapi",status="401"}', values: 7+0x40 }
    promql_expr_test:
      - expr: count by (alertname, agent, skill) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="DutaSkillFailing",agent="a",skill="bad"}', value: 1 }
          - { labels: '{alertname="DutaSkillSlow",agent="a",skill="bad"}', value: 1 }
          - { labels: '{alertname="DutaCredentialRefused",agent="a"}', value: 1 }
