<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>guacs.peers</groupId>
  <artifactId>authzforce</artifactId>
  <version>1</version>
  <description>Fetches AuthzForce CE for Decide.java, which the JDK runs from source.</description>

  <dependencies>
    <dependency>
      <groupId>org.ow2.authzforce</groupId>
      <artifactId>authzforce-ce-core-pdp-engine</artifactId>
      <version>21.0.1</version>
    </dependency>
  </dependencies>
</project>
