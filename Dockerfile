ARG PYTHON_IMAGE=python:3.11-slim-trixie

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY scheduler scheduler
COPY plugins/berth_plugins plugins/berth_plugins
RUN python -m venv /opt/berth
# There is no compiler here, so pip should pick a wheel or say that it has none.
RUN /opt/berth/bin/pip install --no-cache-dir --only-binary=:all: --constraint constraints.txt .

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/berth /opt/berth
# Kernels are compiled for the CPU that runs them, so the image cannot carry them.
ENV PATH=/opt/berth/bin:$PATH NUMBA_CACHE_DIR=/tmp/kernels
USER 10001:10001
EXPOSE 10259
ENTRYPOINT ["berth"]
CMD ["run"]
