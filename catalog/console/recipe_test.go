package console

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/client"
	"millrace/topology"
)

// shopTable takes its key and its columns as words. A column whose name ends in id is a number.
func shopTable(name, key, columns string) client.Dataset {
	d := client.Dataset{Name: "shop." + name, Shape: client.Shape{Connection: "shop", Table: name, Type: "mysql", Key: strings.Fields(key)}}
	for column := range strings.FieldsSeq(columns) {
		field := client.Field{Name: column, Type: "varchar(64)"}
		if strings.HasSuffix(column, "id") {
			field.Type = "bigint"
		}
		d.Fields = append(d.Fields, field)
	}
	return d
}

func recipeOf(datasets ...client.Dataset) *recipe {
	r := &recipe{Sink: client.Connection{Name: "cache", Type: "redis"}}
	for _, d := range datasets {
		r.add(d)
	}
	r.settle()
	return r
}

func TestJoinsAndKeysAreProposed(t *testing.T) {
	orders, customers := shopTable("orders", "id", "id customer_id note"), shopTable("customers", "id", "id note")
	lines, stock := shopTable("lines", "order_id sku", "order_id sku depot"), shopTable("stock", "depot sku", "depot sku units")
	for name, c := range map[string]struct {
		tables    []client.Dataset
		join, key string
	}{
		"to a parent":         {[]client.Dataset{orders, customers}, "JOIN shop.customers c ON c.id = o.customer_id", "v:{id}"},
		"to children":         {[]client.Dataset{customers, orders}, "JOIN shop.orders o ON o.customer_id = c.id", "v:{order_id}"},
		"by two columns":      {[]client.Dataset{lines, stock}, "JOIN shop.stock s ON s.depot = l.depot AND s.sku = l.sku", "v:{order_id}:{sku}"},
		"to an earlier table": {[]client.Dataset{lines, stock, orders}, "JOIN shop.orders o ON o.id = l.order_id", "v:{order_id}:{sku}"},
		"by a shared name": {
			[]client.Dataset{shopTable("film", "film_id", "film_id category_id"), shopTable("categories", "category_id", "category_id")},
			"JOIN shop.categories c ON c.category_id = f.category_id", "v:{film_id}",
		},
	} {
		r := recipeOf(c.tables...)
		if r.Name = "v"; !strings.HasSuffix(r.sql(), c.join) || r.ProposedTarget() != c.key {
			t.Errorf("%s: got the key %s and\n%s\nwant %s and %s", name, r.ProposedTarget(), r.sql(), c.key, c.join)
		}
	}
	if lacks := recipeOf(customers, shopTable("depots", "id", "id")).Lacks(); !strings.Contains(lacks, "shop.depots joins") {
		t.Errorf("two tables that only both have an id lack %q", lacks)
	}
}

func TestRecipeIsSpelledAsATopology(t *testing.T) {
	r := recipeOf(shopTable("order", "id", "id customer_id note select"), shopTable("customers", "id", "id note"))
	r.Owner, r.Tables[1].Optional = "no", true
	for _, f := range [][3]string{
		{"o.customer_id", "≥", "10"}, {"o.id", "is not", "1 OR 1"}, {"o.note", "is one of", "7, it's"},
		{"c.note", "contains", "50%"}, {"c.note", "starts with", "${HOME}"}, {"o.select", "is not null", ""}, {"o.note", "is", ""},
	} {
		r.Filters = append(r.Filters, filter{find(r.Columns(), f[0]), f[1], f[2]})
	}
	want := strings.ReplaceAll(`version: 1
name: order-customers
owner: "no"

views:
  order_customers: |
    SELECT o.id,
           o.customer_id,
           o.note,
           o.~select~,
           c.note AS customer_note
    FROM shop.~order~ o
    LEFT JOIN shop.customers c ON c.id = o.customer_id
    WHERE o.customer_id >= 10
      AND o.id <> '1 OR 1'
      AND o.note IN ('7', 'it''s')
      AND c.note LIKE '%50!%%' ESCAPE '!'
      AND c.note LIKE '$${HOME}%'
      AND o.~select~ IS NOT NULL

sinks:
  order_customers_cache:
    from: order_customers
    to: cache
    key: "order_customers:{id}"
`, "~", "`")
	if diff := cmp.Diff(want, r.yaml()); diff != "" {
		t.Error(diff)
	}
}

const shopConnections = "connections:\n  shop: {type: mysql, url: \"mysql://cdc@db/shop\"}\n  cache: {type: redis, url: \"redis://cache\"}\n"

// FuzzTextStaysText reads back, with the parsers that a worker uses, what the builder has written.
func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"a`b", "it's", `back\slash\`, `\%`, "${HOME}", "$${x}", "x\nsinks: {}", "a: b # c", "\t\r\x01\u0085\u2028", `"é" 😀 `, "@a", "_utf8", "ase", "ount", "urrent_date", "' OR ''='"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.TrimSpace(text) == "" || !utf8.ValidString(text) || len(text) > 1000 {
			return
		}
		dataset := shopTable("t", "id", "id")
		dataset.Fields = append(dataset.Fields, client.Field{Name: "c" + text, Type: "text"})
		r := recipeOf(dataset)
		r.Owner, r.Filters = text, []filter{{r.Tables[0].Columns[1], "is", text}}
		parsed, err := topology.Parse("draft.yaml", []byte(r.yaml()+shopConnections), func(string) (string, bool) { return "expanded", true })
		if err != nil {
			t.Fatalf("%v, in:\n%s", err, r.yaml())
		}
		statement, err := sqlparser.NewTestParser().Parse(parsed.Views[0].SQL.Value)
		if err != nil {
			t.Fatalf("%v, in:\n%s", err, r.yaml())
		}
		condition := statement.(*sqlparser.Select).Where.Expr.(*sqlparser.ComparisonExpr)
		got := []string{parsed.Owner, condition.Left.(*sqlparser.ColName).Name.String(), condition.Right.(*sqlparser.Literal).Val}
		if !slices.Equal(got, []string{text, "c" + text, text}) {
			t.Errorf("%q came back as %q, from:\n%s", text, got, r.yaml())
		}
	})
}

func TestEachTypeOfConnectionIsSpelled(t *testing.T) {
	cases := map[string][2]string{
		"mysql":         {"address=db:3306&database=my/shop&user=c@dc&password=DB_PASSWORD&tls=required", `url: "mysql://c%40dc:${DB_PASSWORD}@db:3306/my%2Fshop?tls=required"`},
		"redis":         {"address=cache:6379&password=DB_PASSWORD&tls=on", `url: "rediss://:${DB_PASSWORD}@cache:6379/0"`},
		"kafka":         {"address=a:9092,+b:9092&user=${USER}&password=DB_PASSWORD&registry=http://r:8081", "user: \"$${USER}\"\n      password: \"${DB_PASSWORD}\""},
		"hbase":         {"address=zk:2181&znode=/h", "zookeeper: [\"zk:2181\"]\n    znode: \"/h\""},
		"elasticsearch": {"address=https://es:9200&user=u&password=DB_PASSWORD", `url: "https://u:${DB_PASSWORD}@es:9200"`},
		"iceberg":       {"address=/lake/c.db&warehouse=/lake/${x}", "url: \"sqlite:/lake/c.db\"\n    warehouse: \"/lake/$${x}\""},
		"iceberg on S3": {"address=https://lake:8181&warehouse=s3://b/w&token=TOKEN&access_key=id&secret_key=KEY", "token: \"${TOKEN}\"\n    access_key: id\n    secret_key: \"${KEY}\""},
	}
	for name, c := range cases {
		form := connectionForms[slices.IndexFunc(connectionForms, func(f connectionForm) bool { return strings.HasPrefix(name, f.kind) })]
		answers, err := url.ParseQuery("name=one&" + c[0])
		if err != nil {
			t.Fatal(err)
		}
		questions, file := form.read(answers.Get)
		if !strings.Contains(file, c[1]) {
			t.Errorf("%s: no %s in\n%s%+v", form.kind, c[1], file, questions)
		}
		if _, err := topology.Parse("c.yaml", []byte(file+"name: t\n"), func(string) (string, bool) { return "secret", true }); err != nil {
			t.Errorf("%v, in:\n%s", err, file)
		}
	}
}

func TestARenamedTableIsSpelledByItsOpenName(t *testing.T) {
	renamed := shopTable("orders", "id", "id at")
	renamed.Name = "shop.purchases"
	for _, text := range []string{recipeOf(renamed).yaml(), (&reportRecipe{Dataset: renamed, Time: "at"}).yaml()} {
		if !strings.Contains(text, "shop.purchases") {
			t.Error(text)
		}
	}
}
