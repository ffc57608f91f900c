package shop

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

const (
	// RowsPerTransaction is how many orders one changes.
	RowsPerTransaction = 5
	backlogWriters     = 4
	// So many markers all but surely pass through every parallel part of a job.
	markersAtOnce = 16
)

// Transaction is one statement, committed on its own.
type Transaction struct {
	SQL string
	// Probe, unless 0, is the id of an order that it inserts, and of a product that has no other.
	Probe int
}

// traffic makes the changes to orders: 50% inserts, 40% updates and 10% deletes, the last two
// spread evenly over the orders of the first load.
type traffic struct {
	Stock
	random    *rand.Rand
	lastOrder int
}

func newTraffic(stock Stock) *traffic {
	// A marker's id must be new among the customers too.
	return &traffic{Stock: stock, random: rand.New(rand.NewPCG(1, 1)), lastOrder: max(stock.Orders, customers)}
}

func (t *traffic) next(probing bool) Transaction {
	kind := t.random.IntN(1000)
	switch {
	case t.Skewed && kind < 20:
		return Transaction{SQL: fmt.Sprintf("UPDATE customers SET region = 'region %d' WHERE id = %d", 30+t.random.IntN(1e6), 1+t.random.IntN(customers))}
	case t.Skewed && kind < 25:
		return Transaction{SQL: fmt.Sprintf("UPDATE products SET category = 'category %d' WHERE id = %d", 50+t.random.IntN(1e6), 1+t.random.IntN(products))}
	case kind%10 < 5:
		return t.insert(probing)
	}
	// Later orders are out of reach, so that a marker is never deleted before it is seen.
	rows := fmt.Sprintf("WHERE id BETWEEN %d AND %d ORDER BY id LIMIT %d", 1+t.random.IntN(t.Orders), t.Orders, RowsPerTransaction)
	if kind%10 < 9 {
		return Transaction{SQL: "UPDATE orders SET status = 'paid', qty = qty + 1 " + rows}
	}
	return Transaction{SQL: "DELETE FROM orders " + rows}
}

func (t *traffic) pick(among int) int {
	return 1 + int(math.Pow(t.random.Float64(), t.skew())*float64(among))
}

func (t *traffic) insert(probing bool) (inserting Transaction) {
	rows := make([]string, RowsPerTransaction)
	for i := range rows {
		product := t.pick(products)
		if t.lastOrder++; probing && i == len(rows)-1 {
			product, inserting.Probe = t.lastOrder, t.lastOrder
		}
		rows[i] = t.order(t.lastOrder, t.pick(customers), product)
	}
	inserting.SQL = "INSERT INTO orders VALUES " + strings.Join(rows, ",")
	return inserting
}

func (t *traffic) order(id, customer, product int) string {
	return fmt.Sprintf("(%d,%d,%d,%d,%d.%02d,'new',NOW(3),%s)", id, customer, product, 1+t.random.IntN(9), t.random.IntN(500), t.random.IntN(100), t.noteSQL())
}

func (s *Shop) insertAll(table string, ids []int, row func(id int) string) error {
	rows := make([]string, len(ids))
	for i, id := range ids {
		rows[i] = row(id)
	}
	_, err := s.Execute("INSERT INTO " + table + " VALUES " + strings.Join(rows, ","))
	return err
}

func newProduct(id int) string { return fmt.Sprintf("(%d,'product number %[1]d','category 0')", id) }

// WriteMarkers inserts some orders, each with a new customer and a new product of the same id. Whoever has delivered
// them has read all that came before, in all three tables.
func (s *Shop) WriteMarkers() (ids []int, err error) {
	for range markersAtOnce {
		s.traffic.lastOrder++
		ids = append(ids, s.traffic.lastOrder)
	}
	if err = s.insertAll("customers", ids, func(id int) string { return fmt.Sprintf("(%d,'customer %[1]d','region 0',NULL)", id) }); err != nil {
		return nil, err
	}
	if err = s.insertAll("products", ids, newProduct); err != nil {
		return nil, err
	}
	return ids, s.insertAll("orders", ids, func(id int) string { return s.traffic.order(id, id, id) })
}

// Probing returns transactions for the caller to commit, and inserts the products of their probes.
func (s *Shop) Probing(count int) (transactions []Transaction, _ error) {
	var probes []int
	for range count {
		next := s.traffic.next(true)
		if transactions = append(transactions, next); next.Probe != 0 {
			probes = append(probes, next.Probe)
		}
	}
	return transactions, s.insertAll("products", probes, newProduct)
}

// WriteBacklog commits about that many row changes, and returns MySQL's count of them.
func (s *Shop) WriteBacklog(ctx context.Context, changes int) (int, error) {
	var changed atomic.Int64
	statements := make(chan string, 1024)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(statements)
		for range changes / RowsPerTransaction {
			select {
			case statements <- s.traffic.next(false).SQL:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	for range backlogWriters {
		group.Go(func() error {
			conn, err := s.connect("shop")
			if err != nil {
				return err
			}
			defer conn.Close()
			// Without gap locks, writers that lock rows in id order cannot deadlock.
			if _, err := execute(conn, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
				return err
			}
			for statement := range statements {
				rows, err := execute(conn, statement)
				if err != nil {
					return err
				}
				changed.Add(int64(rows))
			}
			return nil
		})
	}
	err := group.Wait()
	return int(changed.Load()), err
}
