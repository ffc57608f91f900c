package console

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"millrace/client"
)

// question is one field of the form that registers a connection.
type question struct {
	Name, Label, Example, Help string
	Required                   bool
	// Options make it a menu, whose first entry is the default.
	Options []string
	// pattern is what an answer must match, and wanted says so in words.
	pattern *regexp.Regexp
	wanted  string

	Answer, Mistake string
}

// connectionForm asks what a connection of one type needs, and spells the answers as its fields.
type connectionForm struct {
	kind      string
	questions []question
	fields    func(answers) []string
}

type answers map[string]string

var (
	namePattern      = regexp.MustCompile(`^\w[\w-]{0,62}$`)
	hostPattern      = regexp.MustCompile(`^[\w.:\[\]-]+$`)
	hostsPattern     = regexp.MustCompile(`^[\w.:\[\]-]+([, ]+[\w.:\[\]-]+)*$`)
	webPattern       = regexp.MustCompile(`^https?://[^@\s$]+$`)
	catalogPattern   = regexp.MustCompile(`^(/|(glue(:[\w:/-]+)?|(https?|thrift)://[^@?\s$]+)$)`)
	warehousePattern = regexp.MustCompile(`^(/|[^@?\s]+$)`)
	absolutePath     = regexp.MustCompile(`^/`)
	secretsPattern   = regexp.MustCompile(`^([A-Z_][A-Z0-9_]*|/[^{}]+)$`)
)

var (
	askName = question{Name: "name", Label: "Name", Required: true, Help: "Views call its tables NAME.table.",
		pattern: namePattern, wanted: "Use up to 63 letters, digits, _ and -."}
	askUser     = question{Name: "user", Label: "User"}
	askPassword = askSecret("password", "Where the password is")
	askTLS      = question{Name: "tls", Label: "TLS", Options: []string{"off", "on"}}
)

func askSecret(name, label string) question {
	return question{Name: name, Label: label, Example: "DB_PASSWORD or /run/secrets/db",
		Help:    "Not the secret itself: the name of an environment variable, or the path of a file, that the catalog and the workers have.",
		pattern: secretsPattern, wanted: "Give a variable's name in capitals, or a path that starts with /. The catalog stores no passwords."}
}

func askHost(example string) question {
	return question{Name: "address", Label: "Address", Example: example, Required: true, pattern: hostPattern, wanted: "Give only HOST:PORT."}
}

func askHosts(label, example string) question {
	return question{Name: "address", Label: label, Example: example, Required: true, pattern: hostsPattern, wanted: "Give HOST:PORT, with commas between several."}
}

func askURL(name, label, example string, required bool) question {
	return question{Name: name, Label: label, Example: example, Required: required, pattern: webPattern, wanted: "Give an http:// or https:// URL, without a user or password."}
}

func askPath(name, label, example string, required bool) question {
	return question{Name: name, Label: label, Example: example, Required: required, pattern: absolutePath, wanted: "Give a path that starts with /."}
}

var connectionForms = []connectionForm{
	{"mysql", []question{
		askHost("db:3306"), {Name: "database", Label: "Database", Example: "shop", Required: true},
		{Name: "user", Label: "User", Example: "cdc", Required: true, Help: "It needs SELECT, REPLICATION SLAVE and REPLICATION CLIENT."}, askPassword,
		{Name: "tls", Label: "TLS", Options: []string{"preferred", "disabled", "required", "verify-ca", "verify-identity"}},
	}, func(a answers) []string {
		address := "mysql://" + a.account() + a["address"] + "/" + percentEncoded(a["database"])
		if a["tls"] != "preferred" {
			address += "?tls=" + a["tls"]
		}
		return []string{"url: " + yamlScalar(address)}
	}},
	{"kafka", []question{
		askHosts("Brokers", "kafka-1:9092, kafka-2:9092"), askURL("registry", "Schema registry", "http://registry:8081", false), askTLS,
		askUser, askPassword, {Name: "mechanism", Label: "SASL mechanism, with a user", Options: []string{"plain", "scram-sha-256", "scram-sha-512"}},
	}, func(a answers) []string {
		fields := append([]string{"brokers: " + a.hosts()}, a.optional("registry")...)
		if a["tls"] == "on" {
			fields = append(fields, "tls: true")
		}
		if a["user"] != "" {
			fields = append(fields, "sasl:", "  mechanism: "+a["mechanism"], "  user: "+yamlText(a["user"]), "  password: "+yamlScalar(a.secret("password")))
		}
		return fields
	}},
	{"redis", []question{
		askHost("cache:6379"), {Name: "database", Label: "Database", Example: "0", pattern: regexp.MustCompile(`^\d+$`), wanted: "Give a number."},
		askUser, askPassword, askTLS,
	}, func(a answers) []string {
		scheme := map[string]string{"off": "redis://", "on": "rediss://"}[a["tls"]]
		return []string{"url: " + yamlScalar(scheme+a.account()+a["address"]+"/"+cmp.Or(a["database"], "0"))}
	}},
	{"hbase", []question{askHosts("ZooKeeper", "zk-1:2181, zk-2:2181"), askPath("znode", "Parent znode", "/hbase", false)},
		func(a answers) []string { return append([]string{"zookeeper: " + a.hosts()}, a.optional("znode")...) }},
	{"elasticsearch", []question{askURL("address", "URL", "http://search:9200", true), askUser, askPassword}, func(a answers) []string {
		return []string{"url: " + yamlScalar(strings.Replace(a["address"], "://", "://"+a.account(), 1))}
	}},
	{"iceberg", []question{
		{Name: "address", Label: "Catalog", Example: "https://lake:8181", Required: true, Help: "A REST catalog's URL, glue, thrift://HOST:PORT for Hive, or the path of a SQLite file.",
			pattern: catalogPattern, wanted: "Give a URL without a user or password, glue, or a path that starts with /."},
		{Name: "warehouse", Label: "Warehouse", Example: "s3://bucket/lake or /data/lake",
			pattern: warehousePattern, wanted: "Give a path that starts with /, an s3:// URL without keys, or a REST catalog's name for it."},
		askSecret("token", "Where the catalog's token is"), askURL("endpoint", "S3 server, unless Amazon's", "http://s3:9000", false), {Name: "region", Label: "Region"},
		{Name: "access_key", Label: "Access key's id"}, askSecret("secret_key", "Where that key's secret is"),
	}, func(a answers) []string {
		address := a["address"]
		if strings.HasPrefix(address, "/") {
			address = "sqlite:" + address
		}
		return slices.Concat([]string{"url: " + yamlText(address)}, a.optional("warehouse"), a.optionalSecret("token"),
			a.optional("endpoint"), a.optional("region"), a.optional("access_key"), a.optionalSecret("secret_key"))
	}},
}

func percentEncoded(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// secret is a reference to the one that an answer places, or empty.
func (a answers) secret(name string) string {
	switch place := a[name]; {
	case place == "":
		return ""
	case strings.HasPrefix(place, "/"):
		return "${file:" + place + "}"
	default:
		return "${" + place + "}"
	}
}

// account is what stands before a URL's host.
func (a answers) account() string {
	account := strings.TrimSuffix(percentEncoded(a["user"])+":"+a.secret("password"), ":")
	if account == "" {
		return ""
	}
	return account + "@"
}

func (a answers) hosts() string {
	hosts := strings.Fields(strings.ReplaceAll(a["address"], ",", " "))
	for i, host := range hosts {
		hosts[i] = yamlText(host)
	}
	return "[" + strings.Join(hosts, ", ") + "]"
}

func (a answers) optional(name string) []string {
	if a[name] == "" {
		return nil
	}
	return []string{name + ": " + yamlText(a[name])}
}

func (a answers) optionalSecret(name string) []string {
	if a[name] == "" {
		return nil
	}
	return []string{name + ": " + yamlScalar(a.secret(name))}
}

// read returns the form's questions with their answers, and the file that they make unless one is wrong.
func (f connectionForm) read(field func(string) string) (questions []question, file string) {
	given, wrong := answers{}, false
	for _, q := range append([]question{askName}, f.questions...) {
		switch q.Answer = field(q.Name); {
		case q.Options != nil && !slices.Contains(q.Options, q.Answer):
			q.Answer = q.Options[0]
		case q.Answer == "" && q.Required:
			q.Mistake = "This is needed."
		case q.Answer != "" && q.pattern != nil && !q.pattern.MatchString(q.Answer):
			// It is not shown again, since it may hold a password.
			q.Answer, q.Mistake = "", q.wanted
		}
		given[q.Name], wrong = q.Answer, wrong || q.Mistake != ""
		questions = append(questions, q)
	}
	if wrong {
		return questions, ""
	}
	fields := append([]string{"type: " + f.kind}, f.fields(given)...)
	return questions, "version: 1\nconnections:\n  " + yamlText(given["name"]) + ":\n    " + strings.Join(fields, "\n    ") + "\n"
}

func (v *visit) connectionForm() connectionForm {
	return connectionForms[max(slices.IndexFunc(connectionForms, func(f connectionForm) bool { return f.kind == v.field("type") }), 0)]
}

func (v *visit) registrationForm() error {
	if !v.me.IsAdmin() {
		return refusal(http.StatusForbidden, "Only an admin registers a connection, since it names secrets. Ask one to, and for a grant on it.")
	}
	name := askName
	name.Answer = v.field("name")
	return v.showRegistration(http.StatusOK, append([]question{name}, v.connectionForm().questions...), nil)
}

func (v *visit) showRegistration(status int, questions []question, mistakes []client.Mistake) error {
	kind := v.connectionForm().kind
	var kinds []choice
	for _, form := range connectionForms {
		kinds = append(kinds, choice{product(form.kind), link("register") + "?type=" + form.kind, form.kind == kind})
	}
	return v.render(status, "register", "Register a connection", facts{"Type": kind, "Types": kinds, "Questions": questions, "Mistakes": mistakes})
}

// register stores a new connection at once, and asks before it replaces one.
func (v *visit) register() error {
	questions, file := v.connectionForm().read(v.field)
	if file == "" {
		return v.showRegistration(http.StatusBadRequest, questions, nil)
	}
	name, application := v.field("name"), client.Application{Text: file, Consent: v.consent()}
	plan, err := v.catalog.Apply(v.ctx, application)
	if err == nil && application.DryRun && len(plan.Mistakes) == 0 {
		if slices.ContainsFunc(plan.Steps, func(s client.Step) bool { return s.Action != client.Create }) {
			return v.review("Replace the connection "+name, "Replace", link("connections", name), plan)
		}
		application.Consent = client.Consent{Expect: plan.Digest}
		plan, err = v.catalog.Apply(v.ctx, application)
	}
	switch {
	case err != nil:
		return err
	case len(plan.Mistakes) > 0:
		return v.showRegistration(http.StatusBadRequest, questions, plan.Mistakes)
	}
	return v.discoverAndShow(name, "Registered "+name+". ")
}
