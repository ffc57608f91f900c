//go:build servers

package deploy

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	chart = "helm/millrace"
	// Files of values.
	least      = "testdata/least.yaml"
	everything = "testdata/everything.yaml"
)

type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas       *int
		Groups         any
		ScaleTargetRef struct{ Kind, Name string } `yaml:"scaleTargetRef"`
		Triggers       []struct {
			Name     string
			Metadata struct{ Query string }
		}
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Resources struct{ Requests, Limits map[string]string }
}

// variables shows one that comes from a Secret as <NAME/KEY>.
func (c container) variables(t *testing.T) map[string]string {
	variables := map[string]string{}
	for _, variable := range c.Env {
		if _, repeated := variables[variable.Name]; repeated {
			t.Errorf("%s is set twice", variable.Name)
		}
		variables[variable.Name] = variable.Value
		if secret := variable.ValueFrom.SecretKeyRef; secret.Name != "" {
			variables[variable.Name] = "<" + secret.Name + "/" + secret.Key + ">"
		}
	}
	return variables
}

func template(t *testing.T, values string) string {
	return output(t, command(t, helm, "template", "shop", chart, "--namespace", "data", "--values", values))
}

// render returns the manifests by KIND/NAME, without the release's part of the name.
func render(t *testing.T, values string) map[string]manifest {
	manifests := map[string]manifest{}
	for document := range strings.SplitSeq(template(t, values), "\n---\n") {
		m := decode[manifest](t, document)
		manifests[m.Kind+"/"+strings.TrimPrefix(strings.TrimPrefix(m.Metadata.Name, "shop-millrace"), "-")] = m
	}
	return manifests
}

func TestTheChartIsValid(t *testing.T) {
	for values, workloads := range map[string][]string{
		least: {"Deployment/capture", "Deployment/pipeline-default", "StatefulSet/catalog"},
		everything: {
			"Deployment/capture", "Deployment/catalog", "Deployment/gateway", "Deployment/index", "Deployment/pipeline-west", "StatefulSet/pipeline-east",
		},
	} {
		t.Run(filepath.Base(values), func(t *testing.T) {
			t.Parallel()
			output(t, command(t, helm, "lint", "--strict", chart, "--values", values))
			output(t, command(t, kubernetesValidate, "--strict", write(t, filepath.Join(t.TempDir(), "all.yaml"), template(t, values))))
			var found []string
			manifests := render(t, values)
			for name, m := range manifests {
				for _, c := range m.Spec.Template.Spec.Containers {
					found = append(found, name)
					checkInvocation(t, name, c.Args, slices.Collect(maps.Keys(c.variables(t))))
					if _, ok := manifests["PodDisruptionBudget/"+filepath.Base(name)]; !ok {
						t.Errorf("%s has no disruption budget", name)
					}
				}
			}
			if slices.Sort(found); !slices.Equal(found, workloads) {
				t.Errorf("the workloads are %s, want %s", found, workloads)
			}
		})
	}
}

func TestAPoolOverridesThePipelineWhichOverridesTheDefaults(t *testing.T) {
	manifests := render(t, everything)
	east, west := manifests["StatefulSet/pipeline-east"].Spec, manifests["Deployment/pipeline-west"].Spec
	if east.Replicas != nil || west.Replicas == nil || *west.Replicas != 0 {
		t.Error("KEDA alone should count east's replicas, and west should have none")
	}
	if target := manifests["ScaledObject/pipeline-east"].Spec.ScaleTargetRef; target.Kind != "StatefulSet" || target.Name != "shop-millrace-pipeline-east" {
		t.Errorf("KEDA scales %v", target)
	}
	if _, scaled := manifests["ScaledObject/pipeline-west"]; scaled {
		t.Error("west is scaled")
	}
	if resources := east.Template.Spec.Containers[0].Resources; resources.Requests["memory"] != "1000Mi" || resources.Limits["memory"] != "1500Mi" || resources.Requests["cpu"] != "1" {
		t.Errorf("east has %v", resources)
	}
	if diff := cmp.Diff(map[string]string{
		"POD_IP":                    "",
		"MILLRACE_ADVERTISE":        "http://$(POD_IP):7420",
		"MILLRACE_CATALOG":          "http://shop-millrace-catalog:7420",
		"MILLRACE_CATALOG_TOKEN":    "<tokens/worker-token>",
		"MILLRACE_CHECKPOINTS":      "s3://state/fleet?region=eu-west-1",
		"MILLRACE_CHECKPOINT_EVERY": "5m",
		"MILLRACE_FLEET":            "millrace",
		"MILLRACE_KAFKA":            "kafka:9093",
		"MILLRACE_KAFKA_CA":         "/etc/millrace/kafka-ca/ca.crt",
		"MILLRACE_KAFKA_CERT":       "/etc/millrace/kafka-client/tls.crt",
		"MILLRACE_KAFKA_KEY":        "/etc/millrace/kafka-client/tls.key",
		"MILLRACE_KAFKA_MECHANISM":  "scram-sha-512",
		"MILLRACE_KAFKA_PASSWORD":   "<tokens/kafka-password>",
		"MILLRACE_KAFKA_TLS":        "true",
		"MILLRACE_KAFKA_USER":       "millrace",
		"MILLRACE_LISTEN":           "0.0.0.0:7420",
		"MILLRACE_MEMORY":           "2GiB",
		"MILLRACE_SESSION_TIMEOUT":  "10s",
		"MILLRACE_STATE":            "/var/lib/millrace",
		"MILLRACE_ZONE":             "west",
	}, west.Template.Spec.Containers[0].variables(t)); diff != "" {
		t.Errorf("west's variables (-want +got):\n%s", diff)
	}
}

func TestTheChartCarriesTheRulesAndTheDashboard(t *testing.T) {
	manifests := render(t, everything)
	if diff := cmp.Diff(decode[map[string]any](t, read(t, "prometheus/rules.yml"))["groups"], manifests["PrometheusRule/"].Spec.Groups); diff != "" {
		t.Errorf("the rules (-file +chart):\n%s", diff)
	}
	if manifests["ConfigMap/dashboard"].Data["millrace.json"] != read(t, "grafana/millrace.json") {
		t.Error("the chart has another dashboard")
	}
}

func TestTheChartRefusesMistakes(t *testing.T) {
	for mistake, want := range map[string]string{
		"secret.name=":                                             "/secret/name",
		"pipeline.pools.a.replcas=2":                               "/pipeline/pools/a/replcas",
		"pipeline.memory=2GB":                                      "/pipeline/memory",
		"catalog.database=mysql://me:plain@db/c":                   "/catalog/database",
		"capture.memory=64Mi":                                      "at least 128Mi",
		"catalog.replicas=2":                                       "without catalog.database",
		"kafka.brokers=null":                                       "set kafka.brokers",
		"checkpoints.url=s3://state":                               "set one of checkpoints.url",
		"pipeline.autoscaling.enabled=true":                        "needs keda.prometheusURL",
		"pipeline.pools.a-name-that-is-far-too-long-for-it.zone=a": "shorten",
	} {
		t.Run(mistake, func(t *testing.T) {
			t.Parallel()
			text, err := command(t, helm, "template", "shop", chart, "--values", least, "--set", mistake).CombinedOutput()
			if err == nil || !strings.Contains(string(text), want) {
				t.Errorf("want a refusal with %q, got %v:\n%.1000s", want, err, text)
			}
		})
	}
}
