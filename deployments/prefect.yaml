# prefect worker start --pool seaglass --type process
# prefect deploy --all --prefect-file deployments/prefect.yaml
name: seaglass
pull: [] # the flows come from the installed package

definitions:
  on-the-pool: &on-the-pool
    name: cluster
    work_pool:
      name: seaglass
    concurrency_limit: 1 # a second run waits for the first

deployments:
  - <<: *on-the-pool
    entrypoint: seaglass_flows.demo.demo
  - <<: *on-the-pool
    entrypoint: seaglass_flows.train.train
  - <<: *on-the-pool
    entrypoint: seaglass_flows.evaluate.evaluate
  - <<: *on-the-pool
    entrypoint: seaglass_flows.predict.predict
  - <<: *on-the-pool
    entrypoint: seaglass_flows.explain.explain
  - <<: *on-the-pool
    entrypoint: seaglass_flows.candles.candles
  - <<: *on-the-pool
    entrypoint: seaglass_flows.dp_sgd.dp_sgd
  - <<: *on-the-pool
    entrypoint: seaglass_flows.pate.pate
  - <<: *on-the-pool
    entrypoint: seaglass_flows.study.study
  - <<: *on-the-pool
    entrypoint: seaglass_flows.tensor.tensor
  - <<: *on-the-pool
    entrypoint: seaglass_flows.tensor_synthetic.tensor_synthetic
  - <<: *on-the-pool
    entrypoint: seaglass_flows.budget.budget

  # An example to copy. Each night gets its own folder under `out`, named by its scheduled time.
  - <<: *on-the-pool
    name: nightly
    entrypoint: seaglass_flows.explain.explain
    parameters:
      settings:
        data: s3://seaglass/data/cohort.parquet
        model: models:/deterioration@champion
        out: s3://seaglass/runs/nightly
    schedules:
      - cron: 0 2 * * *
        timezone: UTC
        active: false
