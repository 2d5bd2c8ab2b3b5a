import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * A YARN application of equal tasks, each a shell command in a container of one core.
 *
 * <p>Arguments: NAME TASKS MEGABYTES COMMAND GO-FILE. It asks for containers once GO-FILE exists. Its master runs
 * here, outside the cluster, so that every container is a task. It prints "ready ID", then "ended STATUS" for each.
 */
public class Application {
    private static final long POLL_MILLISECONDS = 100;
    private static final YarnConfiguration CONFIGURATION = new YarnConfiguration();

    public static void main(String[] arguments) throws Exception {
        ApplicationId id = submit(arguments[0]);
        AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
        scheduler.init(CONFIGURATION);
        scheduler.start();
        scheduler.registerApplicationMaster("localhost", 0, "");
        NMClient nodes = NMClient.createNMClient();
        nodes.init(CONFIGURATION);
        nodes.start();

        System.out.println("ready " + id);
        while (!Files.exists(Path.of(arguments[4]))) {
            Thread.sleep(POLL_MILLISECONDS);
        }
        Resource size = Resource.newInstance(Integer.parseInt(arguments[2]), 1);
        boolean succeeded = run(scheduler, nodes, Integer.parseInt(arguments[1]), size, arguments[3]);
        scheduler.unregisterApplicationMaster(
                succeeded ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED, "", "");
        System.exit(0);
    }

    private static ApplicationId submit(String name) throws Exception {
        YarnClient yarn = YarnClient.createYarnClient();
        yarn.init(CONFIGURATION);
        yarn.start();
        ApplicationSubmissionContext submission = yarn.createApplication().getApplicationSubmissionContext();
        submission.setApplicationName(name);
        submission.setUnmanagedAM(true);
        submission.setAMContainerSpec(launch(List.of()));
        ApplicationId id = yarn.submitApplication(submission);
        while (yarn.getAMRMToken(id) == null) {
            Thread.sleep(POLL_MILLISECONDS);
        }
        UserGroupInformation.getCurrentUser().addToken(yarn.getAMRMToken(id));
        return id;
    }

    private static boolean run(
            AMRMClient<ContainerRequest> scheduler, NMClient nodes, int tasks, Resource size, String command)
            throws Exception {
        ContainerRequest request = new ContainerRequest(size, null, null, Priority.newInstance(0));
        for (int task = 0; task < tasks; task++) {
            scheduler.addContainerRequest(request);
        }
        int started = 0;
        int ended = 0;
        boolean succeeded = true;
        while (ended < tasks) {
            var news = scheduler.allocate((float) ended / tasks);
            for (Container container : news.getAllocatedContainers()) {
                if (started == tasks) {
                    scheduler.releaseAssignedContainer(container.getId());
                    continue;
                }
                started++;
                scheduler.removeContainerRequest(request);
                nodes.startContainer(container, launch(List.of(command)));
            }
            for (ContainerStatus status : news.getCompletedContainersStatuses()) {
                if (!status.getDiagnostics().contains("released by application")) {
                    ended++;
                    succeeded &= status.getExitStatus() == 0;
                    System.out.println("ended " + status.getExitStatus());
                }
            }
            Thread.sleep(POLL_MILLISECONDS);
        }
        return succeeded;
    }

    private static ContainerLaunchContext launch(List<String> commands) {
        return ContainerLaunchContext.newInstance(Map.of(), Map.of(), commands, null, null, null);
    }
}
