package features

import (
	"context"
	"fmt"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/catalog/usage"
	"millrace/client"
)

const readsShown = 20

var usageFeatures = []client.Feature{
	{Name: "path", Type: client.TextFeature, Description: "The folder of its files, or else its location, as a log of reads spells it."},
	{Name: "created_at", Type: client.TimeFeature, Description: "The earliest time at which it is known to have existed. Live, from its server."},
	{Name: "watched_since", Type: client.TimeFeature, Description: "When discovery first listed it."},
	{Name: "written_at", Type: client.TimeFeature, Description: "When it was last written or, where its server does not tell, was last seen to have been. Live, from its server."},
	{Name: "retention_days", Type: client.FloatFeature, Description: "How long it keeps a row: keep_rows, a ttl or a topic's retention. 0 is for ever. Live, from its server."},
	{Name: "stored_bytes", Type: client.IntFeature, Description: "Its size, or 0 if that is not known. Live, from its server."},
	{Name: "files", Type: client.IntFeature, Description: "The number of its data files. Live, from its server."},
	{Name: "small_files", Type: client.IntFeature, Description: "The number of those under 8 MiB. Live, from its server."},
	{Name: "partitions", Type: client.IntFeature, Description: "The number of partitions that have files. Live, from its server."},
	{Name: "loose", Type: client.BoolFeature, Description: "Whether it is only files in a warehouse, which no table of that has."},
	{Name: "claimed_by", Type: client.TextFeature, Description: "TOPOLOGY/SINK, if its cursor says that millrace has written it. Live, from its server."},
	{Name: "kept_because", Type: client.TextFeature, Description: "Why millrace will not delete it all the same, or empty. Live, from its server."},
	{Name: "maintained_by", Type: client.ListFeature, Description: "The jobs that the catalog knows to write it, or another dataset that has the same data."},
	{Name: "exempt", Type: client.BoolFeature, Description: "Whether it has the tag keep."},
	{Name: "retired", Type: client.BoolFeature, Description: "Whether it is retired, and waits to be deleted."},
	{Name: "read_at", Type: client.TimeFeature, Description: "Its last known read. That is now, if a job reads it."},
	{Name: "readers", Type: client.ListFeature, Description: "Its last 20 readers, by lineage, the Iceberg endpoint, copies and imported logs, in words."},
	{Name: "seen_since", Type: client.TimeFeature, Description: "The time from which any read of it would be known. That is now, if none would."},
	{Name: "unseen", Type: client.TextFeature, Description: "Why earlier reads would not be known, and what to do about that."},
	{Name: "neighbours", Type: client.RecordsFeature, Description: "For what shares its job, and what shares its path: `shares`, and the least favourable of their read_at, with `reader`, and of their seen_since, with `unseen`."},
}

// Usage returns the features of how datasets are stored and read.
func Usage(service *usage.Service, inspect func(context.Context, access.Actor, client.Shape) (*client.Storage, error)) resources.Source {
	return resources.Source{Features: usageFeatures, Open: func(ctx context.Context, reading *resources.Reading) (resources.ReadPage, error) {
		var survey *usage.Survey
		err := service.CatchUp(ctx)
		if err == nil && !reading.Single {
			survey, err = usage.ReadAll(reading.Session, reading.Now)
		}
		return func(page []*resources.Resource) (err error) {
			if reading.Single {
				survey, err = usage.ReadSome(reading.Session, reading.Now, each(page, func(r *resources.Resource) int64 { return datasetOf(r).ID })...)
			}
			for i := 0; i < len(page) && err == nil; i++ {
				d := datasetOf(page[i])
				if reading.Live && d.Listed {
					if found, err := inspect(ctx, reading.Actor, d.Shape); err != nil {
						reading.Notes = append(reading.Notes, fmt.Sprint("its storage is as it was last discovered: ", err))
					} else if found != nil {
						survey.Refresh(d.ID, *found)
					}
				}
				setUsage(page[i], survey, survey.Of(d.ID), reading.Now)
			}
			return err
		}, err
	}}
}

func setUsage(r *resources.Resource, survey *usage.Survey, f *usage.Facts, now time.Time) {
	if f == nil {
		for _, feature := range usageFeatures {
			r.Set(feature.Name, resources.Unknown{Reason: "it has only just come, or has gone"})
		}
		return
	}
	stored, maintainers := f.Storage, each(f.Writers, usage.JobName)
	if keeper := survey.Keeper(f); keeper != "" {
		maintainers = append(maintainers, keeper)
	}
	var readAt time.Time
	if len(f.Reads) > 0 {
		readAt = timeOf(f.Reads[0], now)
	}
	r.Set("path", f.Address)
	r.Set("created_at", stored.CreatedAt)
	r.Set("watched_since", f.WatchedSince)
	r.Set("written_at", stored.WrittenAt)
	r.Set("retention_days", float64(stored.RetentionSeconds)/(24*60*60))
	r.Set("stored_bytes", stored.Bytes)
	r.Set("files", stored.Files)
	r.Set("small_files", stored.SmallFiles)
	r.Set("partitions", stored.Partitions)
	r.Set("loose", stored.Loose)
	r.Set("claimed_by", stored.Writer)
	r.Set("kept_because", stored.Kept)
	r.Set("maintained_by", maintainers)
	r.Set("exempt", f.Exempt)
	r.Set("retired", f.Retirement != 0)
	r.Set("read_at", readAt)
	r.Set("readers", each(f.Reads[:min(len(f.Reads), readsShown)], usage.SpellRead))
	r.Set("seen_since", f.SeenSince)
	r.Set("unseen", f.Unseen+"; "+f.Remedy)
	var neighbours []map[string]any
	for i, group := range []usage.Neighbours{f.Job, f.Path} {
		if least := group.LeastSeen(); least != nil {
			record := map[string]any{
				"shares": []string{"job", "path"}[i], "read_at": nil, "reader": "",
				"seen_since": least.SeenSince, "unseen": fmt.Sprintf("%s: %s; %s", least.Dataset, least.Unseen, least.Remedy),
			}
			if dataset, read := group.LastRead(); dataset != "" {
				record["read_at"], record["reader"] = timeOf(read, now), dataset+" is read by "+usage.SpellRead(read)
			}
			neighbours = append(neighbours, record)
		}
	}
	r.Set("neighbours", neighbours)
}

func timeOf(read client.LastRead, now time.Time) time.Time {
	if read.By == client.SeenByLineage {
		return now
	}
	return read.At
}
