package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Heartbeat is how often a server with nothing to send says so.
const Heartbeat = time.Second

const firstOffset = 4

// Dump asks for the binary log: from an offset in File, or if File is empty, all but GTIDs.
type Dump struct {
	// ServerID 0 makes the dump end when it reaches the end of the log.
	ServerID uint32
	File     string
	Offset   uint32
	GTIDs    mysql.GTIDSet
}

// StartDump turns the connection into a stream of events. Those before the first format
// description carry a checksum.
func (c *Conn) StartDump(dump Dump) error {
	// The variables were renamed in 8.0.26. MariaDB sends its GTIDs only at this capability.
	settings := fmt.Sprintf("SET @source_binlog_checksum = 'CRC32', @master_binlog_checksum = 'CRC32', "+
		"@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d, @mariadb_slave_capability = 4", Heartbeat.Nanoseconds())
	_, maria := dump.GTIDs.(*mysql.MariadbGTIDSet)
	if maria && dump.File == "" {
		settings, dump.Offset = settings+fmt.Sprintf(", @slave_connect_state = '%s', @slave_gtid_strict_mode = 1", dump.GTIDs), firstOffset
	}
	if err := c.Exec(settings); err != nil {
		return err
	}
	le := binary.LittleEndian
	if dump.File != "" || maria {
		command := le.AppendUint16(le.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, dump.Offset), 0)
		return c.send(append(le.AppendUint32(command, dump.ServerID), dump.File...))
	}
	const throughGTID = 4
	gtids := dump.GTIDs.Encode()
	command := le.AppendUint32(le.AppendUint16([]byte{mysql.COM_BINLOG_DUMP_GTID}, throughGTID), dump.ServerID)
	command = le.AppendUint64(le.AppendUint32(command, 0), firstOffset)
	return c.send(append(le.AppendUint32(command, uint32(len(gtids))), gtids...))
}

// Event returns the next event of a dump. It is valid until the next call to Event or Await.
func (c *Conn) Event() ([]byte, error) {
	packet, err := c.receive()
	if err != nil {
		return nil, err
	}
	if packet[0] != mysql.OK_HEADER {
		return nil, &LinkError{io.EOF}
	}
	return packet[1:], nil
}
