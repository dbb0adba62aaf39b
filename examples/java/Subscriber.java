// Reads a tenant's Avro topic with Kafka's own client and Apache Avro.
//
//   sendtrail tenants add acme > acme.properties
//   mvn -q dependency:copy-dependencies -DoutputDirectory=jars
//   java -cp 'jars/*' Subscriber.java acme.properties sendtrail.tenant.acme event.avsc

import java.io.File;
import java.io.FileReader;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.message.BinaryMessageDecoder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class Subscriber {
  public static void main(String[] args) throws Exception {
    var settings = new Properties();
    settings.load(new FileReader(args[0]));
    settings.put("enable.auto.commit", "false");
    settings.put(
        "sasl.jaas.config",
        "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s\";"
            .formatted(settings.remove("sasl.username"), settings.remove("sasl.password")));

    var schema = new Schema.Parser().parse(new File(args[2]));
    var decoder = new BinaryMessageDecoder<GenericRecord>(GenericData.get(), schema);

    try (var consumer =
        new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(List.of(args[1]));
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          var event = decoder.decode(record.value());
          System.out.println(
              event.get("event_id") + " " + event.get("type") + " " + event.get("recipients"));
        }
        consumer.commitSync(); // only after the events are handled
      }
    }
  }
}
