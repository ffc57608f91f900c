package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"millrace/internal/row"
)

var (
	bigint   = row.Type{Kind: row.Int, Size: 8}
	text     = row.Type{Kind: row.Text}
	datetime = row.Type{Kind: row.Datetime}

	orderColumns = []row.Column{
		{Name: "id", Type: bigint}, {Name: "number", Type: text}, {Name: "customer_id", Type: bigint}, {Name: "product", Type: text},
		{Name: "quantity", Type: bigint}, {Name: "amount", Type: row.Type{Kind: row.Decimal, Precision: 12, Scale: 2}}, {Name: "status", Type: text},
		{Name: "address", Type: text}, {Name: "placed", Type: datetime}, {Name: "updated", Type: datetime}, {Name: "revision", Type: bigint},
	}
	statuses = []string{"new", "paid", "packed", "shipped", "delivered", "returned"}
	opening  = time.Date(2023, 1, 1, 0, 0, 0, 0, time.UTC)
)

const twoYears = 731 * 24 * 60 * 60

// orders is the model: each order's values follow from its id and from how often it has been updated.
type orders struct {
	revisions []int32
	random    *rand.Rand
}

func newOrders(count int) *orders {
	return &orders{revisions: make([]int32, count), random: rand.New(rand.NewPCG(1, 1))}
}

// scramble gives each number another, with no order among them.
func scramble(n uint64) uint64 {
	for range 2 {
		n *= 0x9e3779b97f4a7c15
		n ^= n >> 29
	}
	return n
}

func orderNumber(id int) string { return fmt.Sprintf("%016X", scramble(uint64(id)+1)) }

func (o *orders) quantity(id int) int64 {
	return 1 + int64(scramble(uint64(id)<<20|uint64(o.revisions[id]))%9)
}

func (o *orders) appendRow(dst []byte, id int) []byte {
	fixed, revision := scramble(^uint64(id)), int64(o.revisions[id])
	customer, product := int64(fixed%1_000_000), int64(fixed>>20%50_000)
	placed := opening.Add(time.Duration(int64(id)*twoYears/int64(len(o.revisions))) * time.Second)
	var scratch [48]byte
	dst = row.AppendBytes(row.AppendInt(dst, int64(id)), []byte(orderNumber(id)))
	dst = row.AppendBytes(row.AppendInt(dst, customer), strconv.AppendInt(append(scratch[:0], "SKU-"...), product, 10))
	dst = row.AppendInt(row.AppendInt(dst, o.quantity(id)), o.quantity(id)*(199+product))
	dst = row.AppendBytes(dst, append(scratch[:0], statuses[(int64(fixed>>40%3)+revision)%int64(len(statuses))]...))
	address := append(strconv.AppendInt(scratch[:0], customer%200, 10), " Mill Lane, Town "...)
	dst = row.AppendBytes(dst, strconv.AppendInt(address, customer/200, 10))
	dst = row.AppendInt(row.AppendInt(dst, int64(row.CivilOf(placed))), int64(row.CivilOf(placed.Add(time.Duration(revision)*time.Hour))))
	return row.AppendInt(dst, revision)
}

// update changes some different orders, and returns their ids.
func (o *orders) update(count, anywhere int) (ids []int) {
	chosen := map[int]bool{}
	for len(ids) < count {
		among := len(o.revisions) / 20
		if o.random.IntN(100) < anywhere {
			among = len(o.revisions)
		}
		if id := len(o.revisions) - 1 - o.random.IntN(among); !chosen[id] {
			chosen[id], ids = true, append(ids, id)
			o.revisions[id]++
		}
	}
	return ids
}

// totals are what a reader must find: the count, and the sums of id, quantity and revision.
func (o *orders) totals() (sums [4]int64) {
	for id, revision := range o.revisions {
		sums[0], sums[1], sums[2], sums[3] = sums[0]+1, sums[1]+int64(id), sums[2]+o.quantity(id), sums[3]+int64(revision)
	}
	return sums
}
