# One image for the servers, the Prefect worker and Dask. From the repository's root:
# docker build --file deployments/Dockerfile --tag seaglass:0.2.0.dev0 .
FROM python:3.11-slim AS build
# For a GPU, name a CUDA build such as cu130.
ARG TORCH_BACKEND=cpu
WORKDIR /source
COPY . .
RUN pip install --no-cache-dir uv==0.13.8 \
    && uv venv /opt/seaglass \
    && uv pip install --python /opt/seaglass --no-cache --compile-bytecode \
        --torch-backend "$TORCH_BACKEND" --constraint constraints.txt \
        ".[postgres,s3]" "mlflow[auth]"

FROM python:3.11-slim
RUN useradd --uid 1000 --home-dir /srv/seaglass --create-home seaglass
COPY --from=build /opt/seaglass /opt/seaglass
ENV PATH=/opt/seaglass/bin:$PATH
USER 1000
WORKDIR /srv/seaglass
CMD ["seaglass", "--help"]
