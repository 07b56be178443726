"""Clustered Quartz, from Debian's libquartz2-java, on its JDBC store."""

import zipfile
from pathlib import Path

from benchmarks.systems.system import DAY, GIVEN, IDLE, PROGRAMS, System, columns_of

JARS = Path("/usr/share/java")
QUARTZ_JAR = JARS / "quartz2.jar"
_LIBRARIES = ("quartz2", "postgresql", "HikariCP", "c3p0", "slf4j-api", "slf4j-simple")
_TABLES = "org/quartz/impl/jdbcjobstore/tables_postgres.sql"

# As `scheduleJob` stores them. A job may overlap itself, which is cheaper, and -1 means "ignore misfires".
_ROWS = (
    """INSERT INTO qrtz_job_details (sched_name, job_name, job_group, job_class_name, is_durable,
           is_nonconcurrent, is_update_data, requests_recovery)
       SELECT 'bench', name, 'DEFAULT', 'QuartzPeer$Work', false, false, false, false FROM {wanted}
       ON CONFLICT DO NOTHING""",
    """INSERT INTO qrtz_triggers (sched_name, trigger_name, trigger_group, job_name, job_group,
           next_fire_time, prev_fire_time, priority, trigger_state, trigger_type, start_time, end_time,
           misfire_instr)
       SELECT 'bench', name, 'DEFAULT', name, 'DEFAULT', due * 1000, -1, 5, 'WAITING', 'SIMPLE',
           due * 1000, 0, -1 FROM {wanted}
       ON CONFLICT (sched_name, trigger_name, trigger_group) DO UPDATE
       SET next_fire_time = excluded.next_fire_time, start_time = excluded.start_time""",
    f"""INSERT INTO qrtz_simple_triggers (sched_name, trigger_name, trigger_group, repeat_count,
           repeat_interval, times_triggered)
       SELECT 'bench', name, 'DEFAULT', -1, {DAY * 1000}, 0 FROM {{wanted}} ON CONFLICT DO NOTHING""",
)


class Quartz(System):
    name = "quartz"
    title = "Quartz"
    pools = ("50 threads", "10 threads", "200 threads", "1000 threads")
    tables = ("qrtz_job_details", "qrtz_triggers", "qrtz_simple_triggers")
    most_idle = 1_000_000
    warm_up_jobs = 2000  # For the JVM's compiler.

    def install(self):
        with zipfile.ZipFile(QUARTZ_JAR) as jar:
            self.sql(jar.read(_TABLES).decode())
        self.run("javac", "-cp", self._class_path(), "-d", self.folder, PROGRAMS / "QuartzPeer.java")

    def start(self):
        info = self.database.info
        properties = {
            "scheduler.instanceName": "bench",
            "scheduler.instanceId": "only",
            "scheduler.idleWaitTime": 1000,  # The least that it accepts.
            # It takes no more triggers at a time than it has threads.
            "scheduler.batchTriggerAcquisitionMaxCount": self.workers,
            "threadPool.threadCount": self.workers,
            "jobStore.class": "org.quartz.impl.jdbcjobstore.JobStoreTX",
            "jobStore.driverDelegateClass": "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate",
            "jobStore.dataSource": "main",
            "jobStore.isClustered": "true",
            "jobStore.acquireTriggersWithinLock": "true",  # Batches in a cluster require it.
            "jobStore.misfireThreshold": DAY * 1000,
            "dataSource.main.provider": "hikaricp",
            "dataSource.main.driver": "org.postgresql.Driver",
            "dataSource.main.URL": f"jdbc:postgresql://{info.host}:{info.port}/{info.dbname}",
            "dataSource.main.user": info.user,
            "dataSource.main.maxConnections": 10,
        }
        arguments = [f"{name}={value}" for name, value in properties.items()]
        node = self.launch("node", "java", "-cp", self._class_path(), "QuartzPeer", *arguments)
        node.wait_for_log("\nstarted\n")

    def write(self, dues):
        with self.database.transaction():
            for statement in _ROWS:
                self.sql(statement.format(wanted=GIVEN), **columns_of(dues))

    def write_idle(self, first, end, earliest):
        for statement in _ROWS:
            self.sql(statement.format(wanted=IDLE), first=first, end=end, earliest=earliest)
        # Quartz sends times as decimals, so with its own indexes it reads every trigger to find the next.
        self.sql(
            "CREATE INDEX IF NOT EXISTS as_decimal "
            "ON qrtz_triggers (sched_name, trigger_state, (next_fire_time::numeric))"
        )

    def discard_backlog(self):
        self.sql("DELETE FROM qrtz_fired_triggers")
        self.sql(
            f"UPDATE qrtz_triggers SET trigger_state = 'WAITING', next_fire_time = start_time + {DAY * 1000} "
            "WHERE trigger_name NOT LIKE 'idle-%'"
        )

    def notice(self, jobs):
        return 1.5 + jobs / 10_000

    def version(self):
        return QUARTZ_JAR.resolve().stem.partition("-")[2]

    def _class_path(self):
        return ":".join([str(self.folder), *(str(JARS / f"{name}.jar") for name in _LIBRARIES)])
