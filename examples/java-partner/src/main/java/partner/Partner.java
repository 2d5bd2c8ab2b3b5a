package partner;

import jakarta.xml.bind.JAXBContext;
import jakarta.xml.bind.JAXBElement;
import jakarta.xml.bind.JAXBException;
import jakarta.xml.ws.BindingProvider;
import jakarta.xml.ws.Endpoint;
import jakarta.xml.ws.Provider;
import jakarta.xml.ws.WebServiceException;
import jakarta.xml.ws.WebServiceProvider;
import jakarta.xml.ws.handler.MessageContext;
import jakarta.xml.ws.wsaddressing.W3CEndpointReferenceBuilder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.xml.transform.Source;
import org.apache.cxf.jaxws.spi.ProviderImpl;
import org.apache.ws.resource.guacs.Event;
import org.apache.ws.resource.guacs.Guacs;
import org.apache.ws.resource.guacs.GuacsService;
import org.apache.ws.resource.guacs.Record;
import org.oasis_open.docs.wsn.b_2.Notify;
import org.oasis_open.docs.wsn.b_2.Subscribe;
import org.oasis_open.docs.wsn.b_2.Unsubscribe;
import org.oasis_open.docs.wsrf.rp_2.QueryResourceProperties;
import org.oasis_open.docs.wsrf.rp_2.ResourcePropertyValueChangeNotification;

/** Lists the failed jobs, then waits at the address given for the next failure. */
public class Partner {
    static final String PACKAGES =
            "org.apache.ws.resource.guacs:org.oasis_open.docs.wsn.b_2:org.oasis_open.docs.wsrf.rp_2";
    static final String XPATH = "http://www.w3.org/TR/1999/REC-xpath-19991116";
    static final String SIMPLE_TOPIC = "http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple";

    @WebServiceProvider
    public static class Consumer implements Provider<Source> {
        final BlockingQueue<Event> events = new LinkedBlockingQueue<>();

        @Override
        public Source invoke(Source body) {
            try {
                var types = JAXBContext.newInstance(PACKAGES, Partner.class.getClassLoader());
                for (var holder : ((Notify) types.createUnmarshaller().unmarshal(body)).getNotificationMessage()) {
                    var change = (ResourcePropertyValueChangeNotification) holder.getMessage().getAny();
                    events.add((Event) ((JAXBElement<?>) change.getNewValues().getAny().get(0)).getValue());
                }
                return null; // Notify has no reply
            } catch (JAXBException error) {
                throw new WebServiceException(error);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Guacs service = portAt(System.getenv("GUACS_URL"));
        listFailures(service);

        var consumer = new Consumer();
        Endpoint.publish(arguments[0], consumer);
        String subscription = subscribeToFailures(service, arguments[0]);
        System.out.println("subscribed");
        Event event = consumer.events.take();
        System.out.println("notified: " + event.getJobId() + " number " + event.getSequence());
        portAt(subscription).unsubscribe(new Unsubscribe());
        System.exit(0);
    }

    /** The service, or one of its subscriptions. */
    static Guacs portAt(String address) {
        Guacs port = new GuacsService().getSoap11();
        var context = ((BindingProvider) port).getRequestContext();
        context.put(BindingProvider.ENDPOINT_ADDRESS_PROPERTY, address);
        var headers = Map.of("Authorization", List.of("Bearer " + System.getenv("GUACS_TOKEN")));
        context.put(MessageContext.HTTP_REQUEST_HEADERS, new HashMap<>(headers));
        return port;
    }

    static void listFailures(Guacs service) throws Exception {
        var xpath = new org.oasis_open.docs.wsrf.rp_2.Expression();
        xpath.setDialect(XPATH);
        xpath.setValue("/*/g:JobHistory[g:Status='failed']");
        var query = new QueryResourceProperties();
        query.setQueryExpression(xpath);
        for (Object found : service.queryResourceProperties(query).getAny()) {
            if (found instanceof JAXBElement<?> element && element.getValue() instanceof Record job) {
                System.out.println("failed: " + job.getJobId() + " of " + job.getUserName() + " after " + job.getWallTime());
            }
        }
    }

    static String subscribeToFailures(Guacs service, String address) throws Exception {
        var topic = new org.oasis_open.docs.wsn.b_2.Expression();
        topic.setDialect(SIMPLE_TOPIC);
        topic.setValue("g:JobFailed");
        var request = new Subscribe();
        request.setFilter(new Subscribe.Filter());
        request.getFilter().getTopicExpression().add(topic);
        request.setConsumerReference(new W3CEndpointReferenceBuilder().address(address).build());
        var subscription = service.subscribe(request).getSubscriptionReference();
        return ProviderImpl.convertToInternal(subscription).getAddress().getValue();
    }
}
