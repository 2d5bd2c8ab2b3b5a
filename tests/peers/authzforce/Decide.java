import java.io.StringReader;
import java.io.StringWriter;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

import oasis.names.tc.xacml._3_0.core.schema.wd_17.Request;
import org.ow2.authzforce.core.pdp.impl.PdpEngineConfiguration;
import org.ow2.authzforce.core.pdp.impl.io.PdpEngineAdapters;
import org.ow2.authzforce.xacml.Xacml3JaxbHelper;

/**
 * Arguments: AuthzForce's configuration, a file with an XACML Request on each line, and a number of seconds.
 * Prints a Response for each request, and then the CPU seconds of one decision in the best round of that time.
 */
public class Decide {
    public static void main(String[] arguments) throws Exception {
        var engine = PdpEngineAdapters.newXacmlJaxbInoutAdapter(PdpEngineConfiguration.getInstance(arguments[0]));
        var reader = Xacml3JaxbHelper.createXacml3Unmarshaller();
        var writer = Xacml3JaxbHelper.createXacml3Marshaller();
        List<Request> requests = new ArrayList<>();
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            requests.add((Request) reader.unmarshal(new StringReader(line)));
        }
        for (Request request : requests) {
            var response = new StringWriter();
            writer.marshal(engine.evaluate(request), response);
            System.out.println(response.toString().replace('\n', ' '));
        }
        var clock = ManagementFactory.getThreadMXBean();
        long best = Long.MAX_VALUE;
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[2]) * 1e9);
        do {
            long start = clock.getCurrentThreadCpuTime();
            requests.forEach(engine::evaluate);
            best = Math.min(best, clock.getCurrentThreadCpuTime() - start);
        } while (System.nanoTime() < end);
        System.out.println(best / 1e9 / requests.size());
    }
}
