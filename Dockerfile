FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY nextread nextread
RUN python -m venv /opt/nextread && /opt/nextread/bin/pip install --no-cache-dir -c requirements.lock '.[avro]'
COPY deploy/entrypoint.sh deploy/compile_kernels.py /opt/nextread/
RUN TMPDIR=/opt/nextread sh /opt/nextread/entrypoint.sh /opt/nextread/bin/python /opt/nextread/compile_kernels.py

FROM python:3.11-slim
COPY --from=build /opt/nextread /opt/nextread
ENV PATH=/opt/nextread/bin:$PATH HOME=/tmp NEXTREAD_HTTP_HOST=0.0.0.0
USER 10001:10001
WORKDIR /tmp
EXPOSE 6066
ENTRYPOINT ["sh", "/opt/nextread/entrypoint.sh", "nextread"]
CMD ["run"]
