package bundle

import "fmt"

// RepackChart makes the .tgz of a zipped chart that was downloaded, as of one in the bundle.
func RepackChart(zipped []byte) ([]byte, error) {
	chart, err := repackZip(zipped, &budget{})
	if err != nil {
		return nil, fmt.Errorf("the download %w", err)
	}
	return chart.archive, nil
}
