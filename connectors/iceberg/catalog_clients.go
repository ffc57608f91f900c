package iceberg

import (
	"context"
	"net/url"

	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/apache/iceberg-go/catalog/hive"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/io/gocloud/s3"
)

// connect returns iceberg-go's client for a catalog on a server.
func (c Connection) connect(ctx context.Context) (icecatalog.Catalog, error) {
	switch kind, rest := c.kind(); kind {
	case glueCatalog:
		return c.connectGlue(ctx, rest)
	case hiveCatalog:
		return hive.NewCatalog(c.Access.storageProperties(), hive.WithURI(c.URL), hive.WithWarehouse(folderLocation(c.Warehouse)))
	}
	return c.connectREST(ctx)
}

func (c Connection) connectGlue(ctx context.Context, id string) (icecatalog.Catalog, error) {
	properties := c.Access.storageProperties()
	config, err := s3.ParseAWSConfig(ctx, properties)
	if err != nil {
		return nil, err
	}
	if config.Region == "" {
		return nil, setupError("set the connection's region, or AWS_REGION", "Glue needs a region")
	}
	if id != "" {
		properties[glue.CatalogIdKey] = id
	}
	return glue.NewCatalog(glue.WithAwsConfig(*config), glue.WithAwsProperties(glue.AwsProperties(properties)))
}

func (c Connection) connectREST(ctx context.Context) (icecatalog.Catalog, error) {
	a := c.Access
	options := []rest.Option{
		rest.WithWarehouseLocation(c.Warehouse), rest.WithAdditionalProps(a.storageProperties()),
		rest.WithOAuthToken(a.Token), rest.WithCredential(a.Credential), rest.WithScope(a.Scope),
	}
	if a.AuthURL != "" {
		at, err := url.Parse(a.AuthURL)
		if err != nil {
			return nil, err
		}
		options = append(options, rest.WithAuthURI(at))
	}
	if a.SignAs != "" {
		config, err := s3.ParseAWSConfig(ctx, a.storageProperties())
		if err != nil {
			return nil, err
		}
		options = append(options, rest.WithSigV4RegionSvc(config.Region, a.SignAs), rest.WithAwsConfig(*config))
	}
	return rest.NewCatalog(ctx, catalogName, c.URL, options...)
}
