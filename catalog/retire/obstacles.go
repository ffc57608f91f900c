package retire

import (
	"fmt"
	"slices"

	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
)

// stillWriting names the outputs that were taken out, and that a worker still has.
func (s *Service) stillWriting(read store.Session, r *retirement) (obstacles []string, _ error) {
	for _, job := range r.Jobs {
		running, err := s.Health.Running(read, job.Topology)
		if err != nil {
			return nil, err
		}
		for _, id := range job.Outputs {
			if running.Writes(partOf(id)) {
				obstacles = append(obstacles, fmt.Sprintf("a worker still runs %s/%s", job.Topology, partOf(id)))
			}
		}
	}
	return obstacles, nil
}

// usesOf says what the catalog has seen begin to use a retirement's data.
func (s *Service) usesOf(read store.Session, r *retirement) ([]string, error) {
	survey, err := usage.ReadSome(read, s.Now(), r.ids()...)
	if err != nil {
		return nil, err
	}
	return s.usesIn(read, survey, r)
}

func (s *Service) usesIn(read store.Session, survey *usage.Survey, r *retirement) (obstacles []string, _ error) {
	for i, it := range r.Items {
		f, name := survey.Of(it.ID), r.Datasets[i].Name
		if f == nil || r.Datasets[i].Deleted || r.Datasets[i].Stays != "" {
			continue
		}
		if f.Exempt {
			obstacles = append(obstacles, fmt.Sprintf("%s has been given the tag %s", name, client.Keep))
		}
		for _, job := range f.Writers {
			writes := !slices.Contains(it.Accepted, writerKey(job))
			if job.Namespace == "" {
				running, err := s.Health.Running(read, job.Name)
				if err != nil {
					return nil, err
				}
				writes = running.Applied || running.Writes(job.Part) || running.Opening()
			}
			if writes {
				obstacles = append(obstacles, fmt.Sprintf("%s is written by the job %s", name, usage.JobName(job)))
			}
		}
		var readers []string
		for _, read := range readsOf(survey, f, r.At) {
			if !slices.Contains(it.Accepted, readerKey(read)) {
				readers = append(readers, usage.SpellRead(read))
			}
		}
		if readers != nil {
			obstacles = append(obstacles, fmt.Sprintf("%s has been read, or asked for, by %s", name, someOf(readers)))
		}
	}
	return obstacles, nil
}
