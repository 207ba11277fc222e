// A Spring application that registers as its properties say, and prints each
// change in the instances that it discovers of the service "edge".

import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.cloud.client.discovery.DiscoveryClient;

@SpringBootConfiguration
@EnableAutoConfiguration
public class Client {
    public static void main(String[] args) throws InterruptedException {
        var discovery = SpringApplication.run(Client.class, args)
            .getBean(DiscoveryClient.class);
        var last = "";

        for (int i = 0; i < 9000; i++) {
            var found = discovery.getInstances("edge").stream()
                .map(e -> e.getUri() + " " + e.getMetadata().get("zone") + " "
                          + e.getMetadata().get("weight"))
                .sorted().toList().toString();

            if (!found.equals(last)) {
                System.out.println("found " + found);
            }

            last = found;
            Thread.sleep(100);
        }

        System.exit(0);
    }
}
