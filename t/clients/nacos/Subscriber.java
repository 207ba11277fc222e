// Usage: Subscriber SERVER USER PASSWORD GROUP SERVICE
//
// Prints a line for each list that the client hears of, until it is killed:
// "heard", the monotonic clock in nanoseconds, and each instance as
// ADDRESS/WEIGHT/CLUSTER/EPHEMERAL/ZONE.

import com.alibaba.nacos.api.naming.NamingFactory;
import com.alibaba.nacos.api.naming.listener.NamingEvent;
import java.util.Properties;

public class Subscriber {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.put("serverAddr", args[0]);
        settings.put("username", args[1]);
        settings.put("password", args[2]);

        NamingFactory.createNamingService(settings)
            .subscribe(args[4], args[3], event -> {
                StringBuilder line =
                    new StringBuilder("heard " + System.nanoTime());

                ((NamingEvent) event).getInstances().stream()
                    .map(i -> " " + i.toInetAddr() + "/" + i.getWeight() + "/"
                        + i.getClusterName() + "/" + i.isEphemeral() + "/"
                        + i.getMetadata().get("zone"))
                    .sorted()
                    .forEach(line::append);

                System.out.println(line);
            });

        System.out.println("subscribed");
        Thread.currentThread().join();
    }
}
