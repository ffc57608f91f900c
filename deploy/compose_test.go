//go:build servers

package deploy

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestTheComposeFileIsValid(t *testing.T) {
	project := decode[struct {
		Services map[string]struct {
			Image       string
			Command     []string
			Environment map[string]string
			Healthcheck struct{ Test []string }
			Volumes     []struct{ Type, Source string }
			Ports       []struct {
				HostIP string `yaml:"host_ip"`
			}
		}
	}](t, output(t, command(t, compose, "--file", "compose/compose.yaml", "config", "--format", "json")))
	references := regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(read(t, "compose/connections.yaml"), -1)
	var ours []string
	for name, service := range project.Services {
		for _, volume := range service.Volumes {
			// Docker would make an empty folder of it.
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published beyond loopback", name)
			}
		}
		if !strings.HasPrefix(service.Image, "millrace:") {
			continue
		}
		ours = append(ours, name)
		checkInvocation(t, name, service.Command, slices.Collect(maps.Keys(service.Environment)))
		if check := service.Healthcheck.Test; check != nil {
			checkInvocation(t, name+"'s health check", check[2:], nil)
		}
		for _, reference := range references {
			if service.Command[0] != "apply" && service.Environment[reference[1]] == "" {
				t.Errorf("%s lacks %s", name, reference[1])
			}
		}
	}
	if slices.Sort(ours); !slices.Equal(ours, []string{"apply-connections", "apply-topology", "capture", "catalog", "pipeline"}) {
		t.Errorf("millrace runs in %s", ours)
	}
	output(t, command(t, promtool, "check", "config", "--syntax-only", "compose/prometheus.yml"))
}
