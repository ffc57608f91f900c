package iceberg

import (
	"cmp"
	"slices"
)

const (
	// A partition's files are merged from this mean squared deviation, where 1 is that of empty files.
	// So a few small files beside many full ones are left alone.
	maxDeviation = 0.1
	// A partition's files are rewritten once this share of its rows is deleted.
	maxDeadShare = 0.1
	// fanIn is how many files of a tier are merged, and so the ratio of one tier's rows to the last's.
	fanIn = 5
)

// partitionFiles is one partition, measured for compaction.
type partitionFiles struct {
	files      []*dataFile
	rows, dead int64
	// deviation is the mean of the squares of what each file's live bytes lack of the target size,
	// as a share of that. A partition that is smaller than the target has its own size as target.
	deviation float64
}

func (p partitionFiles) deadShare() float64 { return float64(p.dead) / float64(max(p.rows, 1)) }

func (p partitionFiles) disorder() float64 {
	return p.deviation/maxDeviation + p.deadShare()/maxDeadShare
}

func (f *dataFile) deadShare() float64 { return float64(f.deadRows()) / float64(max(f.Count(), 1)) }
func (f *dataFile) liveBytes() float64 { return float64(f.FileSizeBytes()) * (1 - f.deadShare()) }

func byPartition(a, b *dataFile) int { return cmp.Compare(a.partition, b.partition) }

// survey returns the partitions, the most disordered first.
func (l limits) survey(files []*dataFile) (partitions []partitionFiles) {
	numbers := map[partitionID]int{}
	for _, file := range files {
		number, known := numbers[file.partition]
		if !known {
			number, numbers[file.partition] = len(partitions), len(partitions)
			partitions = append(partitions, partitionFiles{})
		}
		p := &partitions[number]
		p.files, p.rows, p.dead = append(p.files, file), p.rows+file.Count(), p.dead+file.deadRows()
	}
	for i := range partitions {
		partitions[i].deviation = l.deviation(partitions[i].files)
	}
	slices.SortStableFunc(partitions, func(a, b partitionFiles) int { return cmp.Compare(b.disorder(), a.disorder()) })
	return partitions
}

func (l limits) deviation(files []*dataFile) float64 {
	var total, squares float64
	for _, file := range files {
		total += file.liveBytes()
	}
	target := max(min(total, float64(l.fileBytes)), 1)
	for _, file := range files {
		lack := max(1-file.liveBytes()/target, 0)
		squares += lack * lack
	}
	return squares / float64(len(files))
}

// pick returns the groups of files that the next merge rewrites, each as one. They are committed
// in one snapshot, so that many partitions do not use up the snapshots that are kept. No group is
// started past a file's worth of bytes, which keeps the commit short.
func (l limits) pick(files []*dataFile, overdue func(*dataFile) bool) (groups [][]*dataFile) {
	var size int64
	for _, p := range l.survey(files) {
		var group []*dataFile
		for _, tier := range l.fullTiers(p) {
			if group == nil {
				group = l.oneMerge(tier, fanIn)
			}
		}
		expiring := slices.DeleteFunc(slices.Clone(p.files), func(file *dataFile) bool { return !overdue(file) })
		for _, file := range slices.Concat(l.oneMerge(l.deadest(p), 1), l.oneMerge(expiring, 1)) {
			if !slices.Contains(group, file) {
				group = append(group, file)
			}
		}
		if len(group) == 0 {
			continue
		}
		slices.SortStableFunc(group, func(a, b *dataFile) int { return cmp.Compare(a.sequence, b.sequence) })
		groups = append(groups, group)
		for _, file := range group {
			size += file.FileSizeBytes()
		}
		if size >= l.fileBytes {
			break
		}
	}
	return groups
}

// fullTiers returns the sets of small files that are due to be merged, the smallest first. A file
// of half the target size is in no tier, so a row is merged once for each tier below that.
func (l limits) fullTiers(p partitionFiles) [][]*dataFile {
	if p.deviation < maxDeviation {
		return nil
	}
	tiers := make([][]*dataFile, 16)
	for _, file := range p.files {
		if file.liveBytes() < float64(l.fileBytes/2) {
			tier := 0
			for live := file.Count() - file.deadRows(); live >= l.smallCount; live /= fanIn {
				tier++
			}
			tiers[tier] = append(tiers[tier], file)
		}
	}
	return slices.DeleteFunc(tiers, func(tier []*dataFile) bool { return len(tier) < fanIn })
}

// deadest returns the files whose rewriting takes a partition back under its limit of deleted rows
// at the least cost.
func (l limits) deadest(p partitionFiles) (chosen []*dataFile) {
	if p.dead < l.smallCount {
		return nil
	}
	for _, file := range slices.SortedStableFunc(slices.Values(p.files), func(a, b *dataFile) int { return cmp.Compare(b.deadShare(), a.deadShare()) }) {
		if p.deadShare() < maxDeadShare {
			break
		}
		chosen, p.rows, p.dead = append(chosen, file), p.rows-file.deadRows(), p.dead-file.deadRows()
	}
	return chosen
}

// oneMerge bounds the work on a list, which in an adopted table may have any number of files.
func (l limits) oneMerge(files []*dataFile, least int) []*dataFile {
	var size int64
	for i, file := range files {
		if size += file.FileSizeBytes(); size > l.fileBytes && i >= least {
			return slices.Clip(files[:i])
		}
	}
	return files
}
