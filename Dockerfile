FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/agenda
WORKDIR /source
COPY requirements.txt .
RUN /opt/agenda/bin/pip install --no-cache-dir --requirement requirements.txt
COPY . .
RUN /opt/agenda/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
# tini reaps the processes that jobs leave behind.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/agenda agenda
COPY --from=build /opt/agenda /opt/agenda
ENV PATH=/opt/agenda/bin:$PATH
ENV AGENDA_HOME=/var/lib/agenda
ENV SERVER_ADDRESS=0.0.0.0:8000
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/agenda
EXPOSE 8000 4007
ENTRYPOINT ["tini", "--"]
CMD ["agenda", "up"]
