package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"millrace/bench/internal/meter"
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
`

func (r *race) startDebezium(ctx context.Context, e *entry) (began time.Time, _ error) {
	file := filepath.Join(e.dir, "debezium.properties")
	cmd, err := javaCommand(ctx, "debezium", "1g", e.dir, "DebeziumPeer")
	if err == nil {
		err = os.WriteFile(file, fmt.Appendf(nil, debeziumSettings, r.shop.Server.Port(), e.serverID, e.dir), 0o600)
	}
	if err != nil {
		return began, err
	}
	cmd.Args, began = append(cmd.Args, file, string(r.broker), e.output.(*topicOutput).name), time.Now()
	e.process, err = meter.Start(cmd, e.dir)
	e.started = func(ctx context.Context) error { return e.process.AwaitLine(ctx, "running "+file) }
	return began, err
}
