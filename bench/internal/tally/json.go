package tally

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"millrace/internal/jsonscan"
	"millrace/internal/servers"
)

// FromJSON reads an object.
func FromJSON(object []byte) (Row, error) {
	fields := make([]Field, 0, 16)
	err := jsonscan.Members(object, nil, func(name []byte, value jsonscan.Value) {
		fields = append(fields, Field{string(name), strings.Trim(string(value.Raw), `"`)})
	})
	return NewRow(fields), err
}

// AppendJSON appends an object, in which all but numbers are strings.
func (r Row) AppendJSON(dst []byte) []byte {
	opener := byte('{')
	for _, field := range r.Fields() {
		format := `%c"%s":"%s"`
		if field.Value != "" && strings.Trim(field.Value, ".0123456789") == "" {
			format = `%c"%s":%s`
		}
		dst, opener = fmt.Appendf(dst, format, opener, field.Name, field.Value), ','
	}
	return append(dst, '}')
}

const lakeScript = `import sys, chdb
sys.stdout.buffer.write(chdb.query(sys.argv[1], "JSONEachRow").bytes())`

// FromLake has ClickHouse read the Iceberg table in a folder.
func FromLake(ctx context.Context, folder string) (Tally, error) {
	python, err := servers.Program{Name: "python", Package: "chdb"}.Cached()
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, python, "-I", "-c", lakeScript,
		fmt.Sprintf("SELECT * FROM icebergLocal('%s') SETTINGS output_format_json_escape_forward_slashes = 0, session_timezone = 'UTC'", folder))
	// ClickHouse reads only under the folder that it starts in.
	cmd.Dir, cmd.Stderr = filepath.Dir(folder), &complaints
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ClickHouse: %w\n%s", err, &complaints)
	}
	rows, lines := Tally{}, bufio.NewScanner(bytes.NewReader(output))
	for err == nil && lines.Scan() {
		var row Row
		row, err = FromJSON(lines.Bytes())
		rows[row]++
	}
	return rows, errors.Join(err, lines.Err())
}
