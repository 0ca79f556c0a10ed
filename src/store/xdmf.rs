//! The XDMF file beside a field file, through which ParaView and VisIt open it.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::atomic;
use super::field::COMPONENTS;
use crate::backend::Precision;

pub fn beside(field: &Path) -> PathBuf {
    field.with_extension("xmf")
}

/// Describes the field file at `field`. It is named without its folder, so the two can move
/// together; that name is our own, and needs no escaping.
pub fn write(field: &Path, n: usize, precision: Precision, time: f64) -> Result<()> {
    let file = field.file_name().unwrap_or_default().display();
    let (step, bytes) = (TAU / n as f64, precision.bytes());
    let attributes = COMPONENTS.map(|dataset| {
        let name = dataset.rsplit('/').next().unwrap_or(dataset);
        format!(
            r#"      <Attribute Name="{name}" AttributeType="Scalar" Center="Node">
        <DataItem Format="HDF" NumberType="Float" Precision="{bytes}" Dimensions="{n} {n} {n}">{file}:/{dataset}</DataItem>
      </Attribute>
"#
        )
    });
    let text = format!(
        r#"<?xml version="1.0"?>
<Xdmf Version="2.0">
  <Domain>
    <Grid Name="box" GridType="Uniform">
      <Time Value="{time}"/>
      <Topology TopologyType="3DCoRectMesh" Dimensions="{n} {n} {n}"/>
      <Geometry GeometryType="ORIGIN_DXDYDZ">
        <DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">0 0 0</DataItem>
        <DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">{step} {step} {step}</DataItem>
      </Geometry>
{}    </Grid>
  </Domain>
</Xdmf>
"#,
        attributes.concat()
    );
    atomic::write(&beside(field), text)
}
