import java.io.FileOutputStream;
import java.io.IOException;
import java.time.Instant;
import java.util.Properties;
import org.quartz.Job;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.impl.StdSchedulerFactory;

/** One node of a Quartz cluster. Its arguments are Quartz's properties, each as name=value. */
public class QuartzPeer {
    private static FileOutputStream stamps;

    public static class Stamp implements Job {
        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            Instant now = Instant.now();
            double seconds = now.getEpochSecond() + now.getNano() / 1e9;
            try {
                stamps.write((context.getJobDetail().getKey().getName() + " " + seconds + "\n").getBytes());
            } catch (IOException error) {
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
