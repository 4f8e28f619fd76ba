# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.txt "/source[postgres,xlsx,dask,delta,iceberg]" aiosmtpd \
    && mkdir /opt/govern /data /project \
    && cp /source/flows/deploy.py /source/docker/*.sh /opt/govern \
    && rm -r /source \
    && useradd --create-home --uid 1000 govern \
    && chown govern /data /project
ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false SCRIPTS=/opt/govern
USER govern
WORKDIR /project
CMD ["govern", "--help"]
