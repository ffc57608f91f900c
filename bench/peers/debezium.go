package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const debeziumSettings = `name=peer
connector.class=io.debezium.connector.mysql.MySqlConnector
database.hostname=127.0.0.1
database.port=%s
database.user=peer
database.password=peer
database.ssl.mode=disabled
database.allowPublicKeyRetrieval=true
database.connectionTimeZone=UTC
database.server.id=%d
connect.keep.alive=false
topic.prefix=peer
table.include.list=shop.orders
include.schema.changes=false
snapshot.locking.mode=none
offset.storage.file.filename=%[3]s/offsets
schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
schema.history.internal.file.filename=%[3]s/history
converter.schemas.enable=false
decimal.handling.mode=string
time.precision.mode=isostring
sourceinfo.struct.maker=DebeziumPeer$ShortSource
extended.headers.enabled=false
max.batch.size=8192
max.queue.size=32768
poll.interval.ms=50
peer.brokers=%[4]s
peer.topic=%[5]s
`

func (r *race) startDebezium(ctx context.Context, e *entry) (began time.Time, err error) {
	if e.jvm, began, err = launchJVM(ctx, "debezium", "1g", e.dir, "DebeziumPeer"); err != nil {
		return began, err
	}
	e.process, e.job = e.jvm.Process, func(dir string, to output) (string, error) {
		file := filepath.Join(dir, "debezium.properties")
		return file, os.WriteFile(file, fmt.Appendf(nil, debeziumSettings, r.shop.Server.Port(), e.serverID, dir, r.broker, to.(*topicOutput).name), 0o600)
	}
	return began, nil
}
