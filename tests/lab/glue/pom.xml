<?xml version="1.0" encoding="UTF-8"?>
<!-- Not a build: it names the serializers of the AWS Glue Schema Registry. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.s3sink</groupId>
  <artifactId>lab-glue</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>software.amazon.glue</groupId>
      <artifactId>schema-registry-serde</artifactId>
      <version>1.1.27</version>
    </dependency>
  </dependencies>
</project>
