# prefect worker start --pool seaglass --type process
# prefect deploy --all --prefect-file deployments/prefect.yaml
name: seaglass
pull: [] # the flows come from the installed package

definitions:
  on-the-pool: &on-the-pool
    work_pool:
      name: seaglass
    concurrency_limit: 1 # a second run waits for the first

deployments:
  - <<: *on-the-pool
    name: demo
    entrypoint: seaglass_flows.demo.demo
  - <<: *on-the-pool
    name: train
    entrypoint: seaglass_flows.train.train
  - <<: *on-the-pool
    name: evaluate
    entrypoint: seaglass_flows.evaluate.evaluate
  - <<: *on-the-pool
    name: predict
    entrypoint: seaglass_flows.predict.predict
  - <<: *on-the-pool
    name: explain
    entrypoint: seaglass_flows.explain.explain
  - <<: *on-the-pool
    name: candles
    entrypoint: seaglass_flows.candles.candles
  - <<: *on-the-pool
    name: dp-sgd
    entrypoint: seaglass_flows.dp_sgd.dp_sgd
  - <<: *on-the-pool
    name: pate
    entrypoint: seaglass_flows.pate.pate
  - <<: *on-the-pool
    name: study
    entrypoint: seaglass_flows.study.study
  - <<: *on-the-pool
    name: tensor
    entrypoint: seaglass_flows.tensor.tensor
  - <<: *on-the-pool
    name: tensor-synthetic
    entrypoint: seaglass_flows.tensor_synthetic.tensor_synthetic
  - <<: *on-the-pool
    name: budget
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
