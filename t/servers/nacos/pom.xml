<!-- Alibaba does not publish the server's modules, so this is its source as
     the pig-mesh project builds it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ngx_registry_module</groupId>
  <artifactId>nacos-server</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.github.pig-mesh.nacos</groupId>
      <artifactId>nacos-server</artifactId>
      <version>3.1.0-bugfix</version>
      <exclusions>
        <exclusion>
          <groupId>io.github.pig-mesh.nacos</groupId>
          <artifactId>nacos-istio</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
