package testenv

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// CreateTable makes a table in the default namespace, whose families keep three versions of a cell.
func (h *HBase) CreateTable(t testing.TB, table string, families ...string) {
	t.Helper()
	settings := map[string]map[string]string{}
	for _, family := range families {
		settings[family] = map[string]string{"VERSIONS": "3"}
	}
	h.do(t, func(ctx context.Context) error {
		return h.admin.CreateTable(hrpc.NewCreateTable(ctx, []byte(table), settings))
	})
}

// DisableTable takes a table of the default namespace out of service.
func (h *HBase) DisableTable(t testing.TB, table string) {
	t.Helper()
	h.do(t, func(ctx context.Context) error { return h.admin.DisableTable(hrpc.NewDisableTable(ctx, []byte(table))) })
}

// DropTable removes a table of the default namespace, if it is there.
func (h *HBase) DropTable(t testing.TB, table string) {
	t.Helper()
	h.do(t, func(ctx context.Context) error {
		disabled := h.admin.DisableTable(hrpc.NewDisableTable(ctx, []byte(table)))
		if disabled != nil && strings.Contains(disabled.Error(), "TableNotFoundException") {
			return nil
		}
		if err := h.admin.DeleteTable(hrpc.NewDeleteTable(ctx, []byte(table))); err != nil {
			return errors.Join(disabled, err)
		}
		return nil
	})
}

type hbaseRegion struct {
	name, addr string
	info       *pb.RegionInfo
}

// regions returns those of a table that are open.
func (h *HBase) regions(t testing.TB, table string) (open []hbaseRegion) {
	t.Helper()
	for name, cells := range h.scan(t, "hbase:meta", table+",,", table+"-,,") {
		info := new(pb.RegionInfo)
		must(t, proto.Unmarshal([]byte(strings.TrimPrefix(cells["info:regioninfo"], "PBUF")), info))
		if cells["info:state"] == "OPEN" && !info.GetSplit() {
			open = append(open, hbaseRegion{name, cells["info:server"], info})
		}
	}
	return open
}

// Split divides the region that holds a key, and returns once a region that starts there is open.
func (h *HBase) Split(t testing.TB, table, key string) {
	t.Helper()
	Eventually(t, "a split of "+table, func() bool {
		for _, r := range h.regions(t, table) {
			start, stop := string(r.info.StartKey), string(r.info.EndKey)
			if start == key {
				return true
			}
			if start < key && (stop == "" || key < stop) {
				// The master refuses while the region is splitting, or still shares its parent's files.
				h.do(t, func(ctx context.Context) error {
					_, _ = h.admin.(gohbase.RPCClient).SendRPC(newAdminCall(ctx, "SplitRegion", pb.MustMarshal(r.info), []byte(key)))
					return nil
				})
			}
		}
		return false
	})
}

// TwoRegionServers are the settings of an HBase in which Move works.
var TwoRegionServers = []string{
	"hbase.regionservers=2", "hbase.regionserver.port=0", "hbase.master.wait.on.regionservers.mintostart=2", "hbase.master.wait.on.regionservers.maxtostart=2",
}

// Move returns once the region that holds a key is open on another server.
func (h *HBase) Move(t testing.TB, table, key string) {
	t.Helper()
	var from string
	Eventually(t, "a move in "+table, func() bool {
		for _, r := range h.regions(t, table) {
			if stop := string(r.info.EndKey); key < string(r.info.StartKey) || stop != "" && key >= stop {
				continue
			}
			if from = cmp.Or(from, r.addr); r.addr != from {
				return true
			}
			// A name ends with its hash, between dots. With no server named, the master picks another.
			encoded := strings.TrimSuffix(r.name, ".")
			region := &pb.RegionSpecifier{Type: pb.RegionSpecifier_ENCODED_REGION_NAME.Enum(), Value: []byte(encoded[strings.LastIndex(encoded, ".")+1:])}
			h.do(t, func(ctx context.Context) error {
				_, _ = h.admin.(gohbase.RPCClient).SendRPC(newAdminCall(ctx, "MoveRegion", pb.MustMarshal(region)))
				return nil
			})
		}
		return false
	})
}

// Flush writes a table's cells from memory to files.
func (h *HBase) Flush(t testing.TB, table string) {
	t.Helper()
	h.eachRegion(t, table, "FlushRegion", nil)
}

// Compact flushes a table and starts a major compaction, which soon removes its delete markers.
func (h *HBase) Compact(t testing.TB, table string) {
	t.Helper()
	h.Flush(t, table)
	major := protowire.AppendVarint(protowire.AppendTag(nil, 2, protowire.VarintType), 1)
	h.eachRegion(t, table, "CompactRegion", major)
}

func (h *HBase) eachRegion(t testing.TB, table, method string, moreFields []byte) {
	t.Helper()
	for _, r := range h.regions(t, table) {
		h.do(t, func(ctx context.Context) error {
			server := region.NewClient(r.addr, "AdminService", 1, 0, "root", eventuallyDeadline, nil)
			defer server.Close()
			if err := server.Dial(ctx); err != nil {
				return err
			}
			call := newAdminCall(ctx, method, pb.MustMarshal(&pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: []byte(r.name)}))
			call.fields = append(call.fields, moreFields...)
			server.QueueRPC(call)
			return (<-call.ResultChan()).Error
		})
	}
}

// adminCall is a request for which gohbase has no message.
type adminCall struct {
	hrpc.Call
	method string
	fields []byte
}

// newAdminCall numbers its fields from 1.
func newAdminCall(ctx context.Context, method string, fields ...[]byte) *adminCall {
	call := &adminCall{Call: hrpc.NewGetProcedureState(ctx, 0), method: method}
	for i, field := range fields {
		call.fields = protowire.AppendBytes(protowire.AppendTag(call.fields, protowire.Number(i+1), protowire.BytesType), field)
	}
	return call
}

func (c *adminCall) Name() string             { return c.method }
func (*adminCall) NewResponse() proto.Message { return new(emptypb.Empty) }

func (c *adminCall) ToProto() proto.Message {
	request := new(emptypb.Empty)
	request.ProtoReflect().SetUnknown(c.fields)
	return request
}
