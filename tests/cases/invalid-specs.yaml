# Changes that make the smallest valid sink invalid. `says` begins the product's own message.
# `server` is part of the API server's refusal; without it, only the operator can tell, and says so in the status.
- spec: {kafka: {bootstrapServers: []}}
  says: "spec.kafka.bootstrapServers: must list"
  server: spec.kafka.bootstrapServers
- spec: {kafka: {bootstrapServers: ["a:9092,b:9092"]}}
  says: 'spec.kafka.bootstrapServers: "a:9092,b:9092" is not host:port'
  server: give one broker an item
- spec: {kafka: {bootstrapServers: ["PLAINTEXT://a:9092"]}}
  says: spec.kafka.bootstrapServers
  server: must be host:port
- spec: {kafka: {tls: {certificate: {name: user, key: user.crt}}}}
  says: "spec.kafka.tls: certificate and key go together"
  server: certificate and key go together
- spec: {kafka: {sasl: {mechanism: ScramSha512, username: orders}}}
  says: "spec.kafka.sasl: this mechanism needs username and password"
  server: this mechanism needs username and password
- spec: {kafka: {sasl: {mechanism: AwsMskIam, username: orders}}}
  says: "spec.kafka.sasl: AwsMskIam uses"
  server: leave out username and password
- spec: {kafka: {sasl: {mechanism: Plain, username: a, password: {name: a, key: a}, region: eu-west-1}}}
  says: "spec.kafka.sasl: region and assumeRole"
  server: are for AwsMskIam only
- spec: {kafka: {sasl: {mechanism: Plain, username: "a\0b", password: {name: a, key: a}}}}
  says: spec.kafka.sasl.username
- spec: {kafka: {sasl: {mechanism: AwsMskIam, region: "a/b"}}}
  says: spec.kafka.sasl.region
  server: spec.kafka.sasl.region
- spec: {s3: {assumeRole: {arn: lake}}}
  says: spec.s3.assumeRole.arn
  server: spec.s3.assumeRole.arn
- spec: {s3: {assumeRole: {arn: "arn:aws:iam::111122223333:role/lake", externalId: "a b"}}}
  says: spec.s3.assumeRole.externalId
  server: spec.s3.assumeRole.externalId
- spec: {s3: {endpoint: "http://minio:9000", tls: {ca: {name: minio, key: ca.crt}}}}
  says: "spec.s3: tls needs an https:// endpoint"
  server: tls needs an https:// endpoint
- spec: {s3: {encryption: {type: S3, keyId: alias/lake}}}
  says: "spec.s3.encryption: keyId goes with"
  server: keyId goes with
- spec: {s3: {storageClass: standard_ia}}
  says: spec.s3.storageClass
  server: spec.s3.storageClass
- spec: {s3: {tags: {"aws:team": data}}}
  says: spec.s3.tags[aws:team]
  server: cannot begin with aws
- spec: {kafka: {topics: []}}
  says: "spec.kafka: set exactly one"
  server: set exactly one of topics and topicPattern
- spec: {kafka: {topicPattern: "a.*"}}
  says: "spec.kafka: set exactly one"
  server: set exactly one of topics and topicPattern
- spec: {kafka: {topics: ["a,b"]}}
  says: spec.kafka.topics
  server: spec.kafka.topics
- spec: {kafka: {topics: [], topicPattern: "orders("}}
  says: "spec.kafka.topicPattern: is not a regular expression"
- spec: {kafka: {start: {from: Timestamp}}}
  says: spec.kafka.start
  server: set both or neither
- spec: {kafka: {start: {at: "2026-01-01T00:00:00Z"}}}
  says: spec.kafka.start
  server: set both or neither
- spec: {kafka: {config: {enable.auto.commit: "true"}}}
  says: "spec.kafka.config[enable.auto.commit]: cannot be set"
  server: may set only client.rack
- spec: {kafka: {config: {fetch.min.bytes: 1Mi}}}
  says: 'spec.kafka.config[fetch.min.bytes]: "1Mi" is not a whole number'
  server: must be a whole number
- spec: {kafka: {config: {max.poll.interval.ms: "10000"}}}
  says: "spec.kafka.config[max.poll.interval.ms]: is below session.timeout.ms"
- spec: {s3: {bucket: "s3://lake/raw"}}
  says: spec.s3.bucket
  server: leave out s3://
- spec: {s3: {prefix: raw/}}
  says: spec.s3.prefix
  server: no slash at either end
- spec: {s3: {stateRetention: 30m}}
  says: "spec.s3.stateRetention: must be at least 7d"
- spec: {s3: {statePrefix: a/../b}}
  says: spec.s3.statePrefix
  server: no slash at either end
- spec: {s3: {statePrefix: topics}}
  says: "spec.s3.statePrefix: equals prefix"
  server: must differ from prefix
- spec: {s3: {adopt: orders}, kafka: {groupId: orders}}
  says: 'spec.s3.adopt: "orders" is this sink''s own group'
  server: adopt is this sink's own group
- spec: {s3: {adopt: ""}}
  says: "spec.s3.adopt: must be 1 to 255"
  server: spec.s3.adopt
- spec: {s3: {adopt: "a\tb"}}
  says: "spec.s3.adopt: must be 1 to 255"
- spec: {s3: {endpoint: "minio:9000"}}
  says: spec.s3.endpoint
  server: must be an http:// or https:// URL
- spec: {s3: {partSize: 5M}}
  says: spec.s3.partSize
  server: must be from 5Mi to 5Gi
- spec: {s3: {partSize: 25}}
  says: spec.s3.partSize
  server: must be from 5Mi to 5Gi
- spec: {s3: {credentials: {accessKeyId: {name: lake, key: ../id}, secretAccessKey: {name: lake, key: secret}}}}
  says: 'spec: {name: "lake", key: "../id"} is not'
  server: spec.s3.credentials.accessKeyId.key
- spec: {flush: {records: 0}}
  says: spec.flush.records
  server: spec.flush.records
- spec: {flush: {objectSize: 0}}
  says: spec.flush.objectSize
  server: must be above zero
- spec: {flush: {objectSize: 1Ti}}
  says: "spec.flush.objectSize: needs more than 9000 parts"
- spec: {flush: {schedule: {every: 1h, timeZone: Mars/Olympus}}}
  says: spec.flush.schedule.timeZone
- spec: {partitionBy: [{}]}
  says: spec.partitionBy[0]
  server: set exactly one of kafkaPartition
- spec: {partitionBy: [{field: {name: a}}]}
  says: spec.partitionBy[0]
  server: path is required
- spec: {errors: {deadLetterTopic: orders}}
  says: "spec.errors.deadLetterTopic: is also read"
  server: is also read by this sink
- spec: {errors: {skip: [{topic: orders, partition: 0, offset: -1}]}}
  says: spec.errors.skip[0]
  server: spec.errors.skip[0].offset
- spec: {sizing: {minTasks: 3, maxTasks: 2}}
  says: spec.sizing.maxTasks
  server: must be at least minTasks
- spec: {sizing: {maxMemory: 128M}}
  says: spec.sizing.maxMemory
  server: must be at least 128Mi
- spec: {sizing: {minMemory: 2Gi}}
  says: spec.sizing.minMemory
  server: minMemory exceeds maxMemory
- spec: {pod: {labels: {team: data platform}}}
  says: 'spec.pod.labels: "data platform" is no label'
- spec: {pod: {nodeSelector: {a/b/c: d}}}
  says: 'spec.pod.nodeSelector: "a/b/c" is no label'
- spec: {pod: {labels: {s3sink.io/sink: other}}}
  says: spec.pod.labels
  server: use keys outside s3sink.io/
- spec: {pod: {env: [{name: S3SINK_CONFIG, value: "{}"}]}}
  says: spec.pod.env
  server: are the operator's to set
- spec: {input: {value: {format: Avro}}}
  says: "spec.input.schemaRegistry: is needed"
  server: need schemaRegistry.url
- spec: {input: {key: {format: Protobuf}, schemaRegistry: {url: "registry:8081"}}}
  says: spec.input.schemaRegistry.url
  server: spec.input.schemaRegistry.url
- spec: {input: {schemaRegistry: {url: "http://registry", tls: {}}}}
  says: "spec.input.schemaRegistry.tls: needs an https"
  server: tls needs an https
- spec: {input: {schemaRegistry: {url: "https://registry", tls: {key: {name: a, key: b}}}}}
  says: "spec.input.schemaRegistry.tls: certificate and key"
  server: certificate and key go together
- spec: {output: {format: Parquet}}
  says: "spec.output.format: Parquet needs a schema"
  server: Avro and Parquet need a schema
- spec: {output: {compression: Snappy}}
  says: "spec.output.compression: Json takes"
  server: Json and Bytes take None, Gzip or Zstd
- spec: {output: {format: Avro, compression: Gzip, envelope: {}}}
  says: "spec.output.compression: Avro takes"
  server: Avro takes None, Deflate
- spec: {output: {format: Parquet, compressionLevel: 3, envelope: {}}}
  says: "spec.output.compressionLevel: needs"
  server: compressionLevel needs compression
- spec: {output: {columns: [{name: id, type: int}]}}
  says: "spec.output.columns: these need format"
  server: columns need format
- spec: {input: {value: {format: ConnectJson}}, output: {format: Avro, columns: [{name: id, type: int}]}}
  says: "spec.output.columns: these are for Json"
  server: are for Json or JsonSchema values
- spec: {output: {format: Parquet, columns: [{name: id, type: long}]}}
  says: 'spec.output.columns[0].type: "long" is not a type'
  server: "spec.output.columns[0].type"
- spec: {output: {format: Parquet, columns: [{name: id, type: "array<int"}]}}
  says: "spec.output.columns[0].type: expected >"
- spec: {output: {format: Parquet, columns: [{name: id, type: int}, {name: id, type: int}]}}
  says: 'spec.output.columns[1].name: "id" is named twice'
- spec: {output: {format: Bytes, envelope: {}}}
  says: "spec.output.format: Bytes writes values untouched"
  server: cannot have fields or an envelope
- spec: {input: {value: {format: String}}, output: {fields: {drop: [a]}}}
  says: "spec.output.fields: String values have no fields"
  server: have no fields for output.fields
- spec: {output: {fields: {add: [{name: a}]}}}
  says: "spec.output.fields.add[0]: set exactly one"
  server: set exactly one of from and value
- spec: {output: {fields: {drop: [a]}}, partitionBy: [{field: {path: a.b}}]}
  says: 'spec.partitionBy[0].field.path: "a" is dropped or renamed'
- spec: {errors: {onTombstone: Write}}
  says: "spec.errors.onTombstone: Write needs"
  server: Write needs somewhere to put the key
- spec: {partitionBy: [{field: {from: Key, path: id}}]}
  says: "spec.partitionBy[0].field.path: spec.input.key.format is String"
  server: whose format has no fields
- spec: {output: {connect: {numericDecimals: true}}}
  says: "spec.output: connect needs dialect: Connect"
  server: connect needs dialect
- spec: {output: {extension: .csv}}
  says: "spec.output.extension: needs format: Bytes"
  server: extension needs format
- spec: {output: {offsetDigits: 0}}
  says: "spec.output.offsetDigits: must be from 1 to 20"
  server: spec.output.offsetDigits
- spec: {output: {sideFiles: {}}}
  says: "spec.output.sideFiles: set keys, headers or both"
  server: set keys, headers or both
- spec: {output: {sideFiles: {headers: Bytes}}}
  says: "spec.output.sideFiles: headers can be Json"
  server: headers can be Json
- spec: {output: {sideFiles: {keys: Json, tombstoneFolder: ../x}}}
  says: "spec.output.sideFiles.tombstoneFolder: use 1 to 128"
  server: spec.output.sideFiles.tombstoneFolder
- spec: {output: {sideFiles: {headers: Json}}, errors: {onTombstone: Write}}
  says: "spec.errors.onTombstone: Write needs"
  server: Write needs somewhere to put the key
- spec: {output: {fields: {keep: [a]}}, partitionBy: [{field: {path: b}}]}
  says: 'spec.partitionBy[0].field.path: "b" is dropped or renamed'
- spec: {input: {value: {messageIndexes: Java}}}
  says: "spec.input.value.messageIndexes: is only for Protobuf"
  server: "messageIndexes needs format: Protobuf"
- spec: {input: {schemaRegistry: {type: Glue, url: "https://glue.eu-west-1.amazonaws.com", token: {name: a, key: b}}}}
  says: "spec.input.schemaRegistry: set at most one of"
  server: none for Glue
- spec: {input: {schemaRegistry: {type: Glue, url: "http://proxy"}}}
  says: "spec.input.schemaRegistry.glue.region: is needed"
- spec: {input: {schemaRegistry: {url: "http://registry", apicurio: {idBytes: 8}}}}
  says: "spec.input.schemaRegistry.apicurio: needs type: Apicurio"
  server: "apicurio needs type: Apicurio"
- spec: {input: {schemaRegistry: {type: Apicurio, url: "http://apicurio/apis/ccompat/v7"}}}
  says: "spec.input.schemaRegistry.url: must end in /apis/registry/v3"
- spec: {partitionBy: [{time: {pattern: yyyy, inputPattern: yyyyMMdd}}]}
  says: "spec.partitionBy[0].time.inputPattern: needs source: Field"
  server: "inputPattern needs source: Field"
- spec: {sizing: {cpu: 2, cpuLimit: 0.5}}
  says: "spec.sizing.cpuLimit: is below the request"
- spec: {pod: {volumes: [{name: host}]}}
  says: "spec.pod.volumes[0]: needs exactly one source"
  server: a host path is not allowed
- spec: {pod: {volumes: [{name: spool, emptyDir: {}}]}}
  says: 'spec.pod.volumes[0]: the name "spool" is taken'
- spec: {pod: {volumes: [{name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}]}}
  says: "spec.pod.volumes[0]: workers get no service account token"
- spec: {pod: {spoolVolume: {emptyDir: {medium: Memory}}}}
  says: "spec.pod.spoolVolume: a spool in memory"
- spec: {pod: {volumeMounts: [{name: a, mountPath: /usr/local/bin/s3sink-worker}]}}
  says: spec.pod.volumeMounts[0].mountPath
- spec: {pod: {volumeMounts: [{name: a, mountPath: /mnt/../usr}]}}
  says: spec.pod.volumeMounts[0].mountPath
- spec: {pod: {securityContext: {runAsUser: 0}}}
  says: "spec.pod.securityContext.runAsUser: is beyond the restricted"
- spec: {pod: {securityContext: {seccompProfile: {type: Unconfined}}}}
  says: spec.pod.securityContext.seccompProfile
- spec: {pod: {containerSecurityContext: {privileged: true}}}
  says: spec.pod.containerSecurityContext.privileged
- spec: {pod: {sidecars: [{name: a, image: a, securityContext: {capabilities: {add: [NET_ADMIN]}}}]}}
  says: spec.pod.sidecars[0].securityContext.capabilities.add
- spec: {pod: {sidecars: [{name: a, image: a, ports: [{containerPort: 80, hostPort: 80}]}]}}
  says: "spec.pod.sidecars[0].ports: hostPort"
- spec: {pod: {sidecars: [{name: worker, image: a}]}}
  says: spec.pod.sidecars[0].name
- spec: {pod: {disruptionBudget: {maxUnavailable: 0}}}
  says: spec.pod.disruptionBudget.maxUnavailable
  server: spec.pod.disruptionBudget.maxUnavailable
- spec: {kafka: {sasl: {mechanism: OAuthBearer}}}
  says: "spec.kafka.sasl: oauth goes with"
  server: oauth goes with
- spec: {kafka: {sasl: {mechanism: OAuthBearer, oauth: {tokenUrl: "http://login", clientId: a, clientSecret: {name: a, key: a}, extensions: {auth: a}}}}}
  says: spec.kafka.sasl.oauth.extensions
- spec: {kafka: {sasl: {mechanism: Plain, username: a, usernameFrom: {name: a, key: a}, password: {name: a, key: a}}}}
  says: "spec.kafka.sasl: this mechanism needs username and password"
  server: usernameFrom can stand in place
- spec: {input: {schemaRegistry: {url: "http://registry", basicAuth: {password: {name: a, key: a}}}}}
  says: "spec.input.schemaRegistry.basicAuth: set exactly one"
  server: set exactly one of username and usernameFrom
- spec: {pod: {annotations: {container.apparmor.security.beta.kubernetes.io/worker: unconfined}}}
  says: spec.pod.annotations
- spec: {pod: {sidecars: [{name: a, image: a, livenessProbe: {tcpSocket: {host: 127.0.0.1, port: 1}}}]}}
  says: "spec.pod.sidecars[0].livenessProbe: host"
- spec: {pod: {env: [{name: LD_PRELOAD, value: /mnt/a}], volumeMounts: [{name: a, mountPath: /mnt}]}}
  says: "spec.pod.env: LD_PRELOAD is the operator's"
- spec: {markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd}}]}
  says: "spec.markers: needs flush.scope: Topic"
  server: "markers needs flush.scope: Topic"
- spec: {flush: {scope: Topic}, markers: {grace: 169h}, partitionBy: [{time: {pattern: yyyy-MM-dd}}]}
  says: "spec.markers.grace: must be at most 7d"
  server: "must be at most 7d"
- spec: {flush: {scope: Topic}, markers: {grace: 30d}, partitionBy: [{time: {pattern: yyyy-MM-dd}}]}
  says: "spec.markers.grace: must be at most 7d"
  server: "must be at most 7d"
- spec: {flush: {scope: Topic}, markers: {grace: 7d1s}, partitionBy: [{time: {pattern: yyyy-MM-dd}}]}
  says: "spec.markers.grace: must be at most 7d"
- spec: {flush: {scope: Topic}, markers: {}}
  says: "spec.markers: needs a time folder"
  server: "markers needs a time folder"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd}}, {time: {pattern: HH, source: Wallclock}}]}
  says: "spec.markers: the time folders go by different clocks"
  server: "go by one clock"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd}}, {time: {pattern: HH, timeZone: Asia/Tokyo}}]}
  says: "spec.markers: the time folders go by different clocks"
  server: "go by one clock"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd, source: Field, path: a}}, {time: {pattern: HH, source: Field, path: b}}]}
  says: "spec.markers: the time folders go by different clocks"
  server: "go by one clock"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: "'day'=MM-dd"}}]}
  says: "spec.markers: the names of the time folders repeat, since they have no year"
  server: "they need a year"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy/MM/HH}}]}
  says: "spec.markers: the names of the time folders repeat, since they have a time of day but no day"
  server: "each unit needs those above it"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd}}, {time: {pattern: hh}}]}
  says: "spec.markers: the names of the time folders repeat, since hh counts to 12"
  server: "hh counts to 12"
- spec: {flush: {scope: Topic}, markers: {}, partitionBy: [{time: {pattern: yyyy-MM-dd/HH-mm, timeZone: Europe/Oslo}}]}
  says: "spec.markers: the names of the time folders repeat, since the clocks of Europe/Oslo go back"
- spec: {transforms: [{drop: [a], keep: [b]}]}
  says: "spec.transforms[0]: set exactly one of debezium"
  server: each further step is a list item
- spec: {transforms: [{filter: {}}]}
  says: "spec.transforms[0].filter: set exactly one of keep and drop"
  server: set exactly one of keep and drop
- spec: {transforms: [{filter: {drop: {any: [{path: a, equals: 1}, {not: {path: b}}]}}}]}
  says: "spec.transforms[0].filter.drop.any[1].not: set exactly one of equals"
- spec: {transforms: [{filter: {keep: {path: a, in: [1, "b", true, [2]]}}}]}
  says: "spec.transforms[0].filter.keep: a value must be"
- spec: {transforms: [{filter: {keep: {topic: {}, matches: "("}}}]}
  says: "spec.transforms[0].filter.keep.matches"
- spec: {transforms: [{mask: {path: a}, when: {path: b, exists: true}}]}
  says: "spec.transforms[0].when: can test only"
- spec: {transforms: [{mask: {path: $..email}}]}
  says: "spec.transforms[0].mask.path"
- spec: {transforms: [{rename: {from: "items[].sku", to: sku}}]}
  says: "spec.transforms[0].rename: a field cannot move into or out of a list"
- spec: {transforms: [{cast: {path: a, type: double, pattern: yyyy}}]}
  says: "spec.transforms[0].cast.pattern: needs the type"
- spec: {transforms: [{drop: [a]}], input: {value: {format: String}}}
  says: "spec.transforms[0].drop: spec.input.value.format is String"
- spec: {transforms: [{drop: [a]}], output: {format: Bytes}}
  says: "spec.transforms[0].drop: format: Bytes"
- spec: {transforms: [{drop: [user]}], partitionBy: [{field: {path: user.country}}]}
  says: 'spec.partitionBy[0].field.path: "user" is dropped or renamed by spec.transforms[0]'
- spec: {transforms: [{hash: {path: a}}], errors: {onBadRecord: DeadLetter}}
  says: "spec.errors.deadLetters.payload: is required"
  server: errors.deadLetters.payload is required
- spec: {transforms: [{drop: [a]}], errors: {skip: [{topic: t, partition: 0, offset: 1}]}}
  says: "spec.errors.deadLetters.payload: is required"
  server: errors.deadLetters.payload is required
- spec: {errors: {deadLetters: {prefix: topics/_s3sink/letters}}}
  says: "spec.errors.deadLetters.prefix: would put"
- spec: {output: {restColumn: _rest}}
  says: "spec.output.columns: coerce and restColumn need these"
  server: coerce and restColumn need columns
- spec: {partitionBy: [{topic: {match: "a", to: $1}}]}
  says: "spec.partitionBy[0].topic.to: has a $"
- spec: {partitionBy: [{topic: {}}], s3: {statePrefix: topics/state}}
  says: "spec.s3.statePrefix: with a topic folder"
- spec: {kafka: {topics: [a, b]}, partitionBy: [{topic: {to: all}}, {time: {pattern: yyyy-MM-dd}}], flush: {scope: Topic}, markers: {}}
  says: "spec.markers: a and b share a folder"
- spec: {iceberg: {catalog: {url: "http://c"}, table: orders}, output: {envelope: {}}}
  says: 'spec.iceberg.table: "orders" is not a namespace and a name'
  server: spec.iceberg.table
- spec: {iceberg: {catalog: {url: "http://c"}, table: "a.${topic}"}, output: {envelope: {}}}
  says: spec.iceberg.table
- spec: {iceberg: {catalog: {url: "http://c/v1/"}, table: a.b}, output: {envelope: {}}}
  says: "spec.iceberg.catalog.url: must end before /v1"
- spec: {iceberg: {catalog: {url: "http://c", sigv4: {service: glue}}, table: a.b}, output: {envelope: {}}}
  says: spec.iceberg.catalog.sigv4.region
- spec: {iceberg: {catalog: {url: "https://glue.eu-west-1.amazonaws.com/iceberg", sigv4: {service: glue}}, table: a.B}, output: {envelope: {}}}
  says: "spec.iceberg.table: Glue takes"
- spec: {iceberg: {catalog: {url: "http://c", token: {name: a, key: a}, sigv4: {service: s, region: r}}, table: a.b}, output: {envelope: {}}}
  says: "spec.iceberg.catalog: set at most one"
  server: set at most one of token, oauth and sigv4
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b, partitionBy: [bucket(16, id)]}, output: {envelope: {}}}
  says: 'spec.iceberg.partitionBy[0]: "bucket(16" is not a column'
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b, partitionBy: [day(at), hour(at)]}, output: {envelope: {}}}
  says: "spec.iceberg.partitionBy[1]: Iceberg refuses hour(at) beside day(at)"
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b, properties: {write.upsert.enabled: "true"}}, output: {envelope: {}}}
  says: "spec.iceberg.properties[write.upsert.enabled]: the sink only appends"
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b}, output: {format: Avro, envelope: {}}}
  says: "spec.output.format: cannot go with iceberg"
  server: output.format cannot go with iceberg
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b}, output: {envelope: {}}, flush: {scope: Partition}}
  says: "spec.flush.scope: cannot go with iceberg"
  server: flush.scope cannot go with iceberg
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b}, output: {envelope: {}}, partitionBy: [{keyHash: {buckets: 2}}]}
  says: "spec.partitionBy: cannot go with iceberg"
  server: use iceberg.partitionBy
- spec: {iceberg: {catalog: {url: "http://c"}, table: a.b}}
  says: "spec.output.format: Parquet needs a schema"
  server: Avro and Parquet need a schema
