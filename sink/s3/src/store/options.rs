//! The headers that `spec.s3` adds to what is written.

use aws_sdk_s3::operation::create_multipart_upload::builders::CreateMultipartUploadFluentBuilder as StartUpload;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder as Put;
use aws_sdk_s3::types::{ObjectCannedAcl, ServerSideEncryption, StorageClass};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use s3sink_api::spec::{Acl, EncryptionKind, S3};

pub struct ObjectOptions {
    encryption: Option<ServerSideEncryption>,
    kms_key_id: Option<String>,
    acl: Option<ObjectCannedAcl>,
    storage_class: Option<StorageClass>,
    tagging: Option<String>,
}

impl ObjectOptions {
    pub fn new(spec: &S3) -> Self {
        let escape = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
        let tags: Vec<_> = spec.tags.iter().map(|(key, value)| format!("{}={}", escape(key), escape(value))).collect();
        Self {
            encryption: spec.encryption.as_ref().map(|encryption| match encryption.kind {
                EncryptionKind::S3 => ServerSideEncryption::Aes256,
                EncryptionKind::Kms => ServerSideEncryption::AwsKms,
            }),
            kms_key_id: spec.encryption.as_ref().and_then(|encryption| encryption.key_id.clone()),
            acl: spec.acl.map(|acl| match acl {
                Acl::Private => ObjectCannedAcl::Private,
                Acl::PublicRead => ObjectCannedAcl::PublicRead,
                Acl::PublicReadWrite => ObjectCannedAcl::PublicReadWrite,
                Acl::AuthenticatedRead => ObjectCannedAcl::AuthenticatedRead,
                Acl::AwsExecRead => ObjectCannedAcl::AwsExecRead,
                Acl::BucketOwnerRead => ObjectCannedAcl::BucketOwnerRead,
                Acl::BucketOwnerFullControl => ObjectCannedAcl::BucketOwnerFullControl,
            }),
            storage_class: spec.storage_class.as_deref().map(StorageClass::from),
            tagging: (!tags.is_empty()).then(|| tags.join("&")),
        }
    }

    /// What a bucket policy may demand of every write. The ledger gets no storage class, since it must stay readable,
    /// and no tags, since lifecycle rules select by them.
    pub fn on_ledger_file(&self, request: Put) -> Put {
        (request.set_server_side_encryption(self.encryption.clone()))
            .set_ssekms_key_id(self.kms_key_id.clone())
            .set_acl(self.acl.clone())
    }

    pub fn on_object(&self, request: Put) -> Put {
        self.on_ledger_file(request).set_storage_class(self.storage_class.clone()).set_tagging(self.tagging.clone())
    }

    /// The probe's upload, which never becomes an object, also gets these: so a refused option shows at the start.
    pub fn on_upload(&self, request: StartUpload) -> StartUpload {
        (request.set_server_side_encryption(self.encryption.clone()))
            .set_ssekms_key_id(self.kms_key_id.clone())
            .set_acl(self.acl.clone())
            .set_storage_class(self.storage_class.clone())
            .set_tagging(self.tagging.clone())
    }

    /// The permissions that these options need beyond the usual ones, to end a sentence.
    pub fn extra_permissions(&self) -> String {
        let needs = [
            (self.acl.is_some(), ", and s3:PutObjectAcl"),
            (self.tagging.is_some(), ", and s3:PutObjectTagging"),
            (
                self.encryption == Some(ServerSideEncryption::AwsKms),
                ", and kms:GenerateDataKey and kms:Decrypt on the key",
            ),
        ];
        needs.into_iter().filter_map(|(is_needed, permission)| is_needed.then_some(permission)).collect()
    }
}
