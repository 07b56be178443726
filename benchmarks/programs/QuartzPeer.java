import java.io.FileOutputStream;
import java.io.IOException;
import java.net.Proxy;
import java.net.URI;
import java.time.Instant;
import java.util.Properties;
import org.quartz.Job;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.impl.StdSchedulerFactory;

/** One node of a Quartz cluster. Its arguments are Quartz's properties, each as name=value. */
public class QuartzPeer {
    private static FileOutputStream stamps;

    /** What it does depends on the first word of the job's name. */
    public static class Work implements Job {
        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            Instant now = Instant.now();
            String name = context.getJobDetail().getKey().getName();
            try {
                if (name.startsWith("requests-")) {
                    URI address = URI.create(System.getenv("BENCH_URL") + "/" + name);
                    address.toURL().openConnection(Proxy.NO_PROXY).getInputStream().close();
                } else if (name.startsWith("commands-")) {
                    ProcessBuilder command = new ProcessBuilder("/bin/sh", "-c", System.getenv("BENCH_COMMAND"));
                    command.environment().put("JOB_NAME", name);
                    command.start().waitFor();
                } else {
                    double seconds = now.getEpochSecond() + now.getNano() / 1e9;
                    stamps.write((name + " " + seconds + "\n").getBytes());
                }
            } catch (IOException | InterruptedException error) {
                throw new JobExecutionException(error);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        stamps = new FileOutputStream(System.getenv("BENCH_STAMPS"), true);
        Properties properties = new Properties();
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            properties.setProperty("org.quartz." + pair[0], pair[1]);
        }
        new StdSchedulerFactory(properties).getScheduler().start();
        System.out.println("started");
    }
}
