//! The two gRPC services. Each method only decides where its call runs: on a thread if it waits
//! for a supervisor or the disk, and at once if the view can answer it.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use k8s_cri::v1::image_service_server::ImageService;
use k8s_cri::v1::runtime_service_server::RuntimeService;
use k8s_cri::v1::*;
use tokio_stream::wrappers::BroadcastStream;
use tonic::{Request, Response, Status};

use super::call::{Reply, blocking, status};
use super::node::Node;

type Answer<T> = Reply<Response<T>>;

#[derive(Clone)]
pub(super) struct Service(pub(super) Arc<Node>);

impl Service {
    async fn block<R: Send + 'static, T: Send + 'static>(
        &self,
        request: Request<R>,
        call: fn(&Node, R) -> podrun_runtime::Result<T>,
    ) -> Answer<T> {
        let (node, request) = (Arc::clone(&self.0), request.into_inner());
        blocking(move || call(&node, request)).await.map(Response::new).map_err(status)
    }
}

#[tonic::async_trait]
impl RuntimeService for Service {
    async fn version(&self, _: Request<VersionRequest>) -> Answer<VersionResponse> {
        Ok(Response::new(Node::version()))
    }

    async fn status(&self, request: Request<StatusRequest>) -> Answer<StatusResponse> {
        self.block(request, |node, request| Ok(node.status(request.verbose))).await
    }

    async fn runtime_config(
        &self,
        _: Request<RuntimeConfigRequest>,
    ) -> Answer<RuntimeConfigResponse> {
        Ok(Response::new(self.0.config()))
    }

    /// The pod CIDR is all that this carries, and the CNI configuration decides that.
    async fn update_runtime_config(
        &self,
        _: Request<UpdateRuntimeConfigRequest>,
    ) -> Answer<UpdateRuntimeConfigResponse> {
        Ok(Response::new(UpdateRuntimeConfigResponse {}))
    }

    async fn run_pod_sandbox(
        &self,
        request: Request<RunPodSandboxRequest>,
    ) -> Answer<RunPodSandboxResponse> {
        self.block(request, |node, request| {
            Ok(RunPodSandboxResponse { pod_sandbox_id: node.run_sandbox(request)? })
        })
        .await
    }

    async fn stop_pod_sandbox(
        &self,
        request: Request<StopPodSandboxRequest>,
    ) -> Answer<StopPodSandboxResponse> {
        self.block(request, |node, request| {
            node.stop_sandbox(&request.pod_sandbox_id).map(|()| StopPodSandboxResponse {})
        })
        .await
    }

    async fn remove_pod_sandbox(
        &self,
        request: Request<RemovePodSandboxRequest>,
    ) -> Answer<RemovePodSandboxResponse> {
        self.block(request, |node, request| {
            node.remove_sandbox(&request.pod_sandbox_id).map(|()| RemovePodSandboxResponse {})
        })
        .await
    }

    async fn pod_sandbox_status(
        &self,
        request: Request<PodSandboxStatusRequest>,
    ) -> Answer<PodSandboxStatusResponse> {
        self.0.sandbox_status(request.get_ref()).map(Response::new).map_err(status)
    }

    async fn list_pod_sandbox(
        &self,
        request: Request<ListPodSandboxRequest>,
    ) -> Answer<ListPodSandboxResponse> {
        let items = self.0.list_sandboxes(&request.into_inner().filter.unwrap_or_default());
        Ok(Response::new(ListPodSandboxResponse { items }))
    }

    async fn create_container(
        &self,
        request: Request<CreateContainerRequest>,
    ) -> Answer<CreateContainerResponse> {
        self.block(request, |node, request| {
            Ok(CreateContainerResponse { container_id: node.create_container(request)? })
        })
        .await
    }

    async fn start_container(
        &self,
        request: Request<StartContainerRequest>,
    ) -> Answer<StartContainerResponse> {
        self.block(request, |node, request| {
            node.start_container(&request.container_id).map(|()| StartContainerResponse {})
        })
        .await
    }

    async fn stop_container(
        &self,
        request: Request<StopContainerRequest>,
    ) -> Answer<StopContainerResponse> {
        self.block(request, |node, request| {
            node.stop_container(&request.container_id, request.timeout)
                .map(|()| StopContainerResponse {})
        })
        .await
    }

    async fn remove_container(
        &self,
        request: Request<RemoveContainerRequest>,
    ) -> Answer<RemoveContainerResponse> {
        self.block(request, |node, request| {
            node.remove_container(&request.container_id).map(|()| RemoveContainerResponse {})
        })
        .await
    }

    async fn update_container_resources(
        &self,
        request: Request<UpdateContainerResourcesRequest>,
    ) -> Answer<UpdateContainerResourcesResponse> {
        self.block(request, |node, request| {
            node.update_container(request).map(|()| UpdateContainerResourcesResponse {})
        })
        .await
    }

    async fn reopen_container_log(
        &self,
        request: Request<ReopenContainerLogRequest>,
    ) -> Answer<ReopenContainerLogResponse> {
        self.block(request, |node, request| {
            node.reopen_log(&request.container_id).map(|()| ReopenContainerLogResponse {})
        })
        .await
    }

    async fn container_status(
        &self,
        request: Request<ContainerStatusRequest>,
    ) -> Answer<ContainerStatusResponse> {
        self.0.container_status(request.get_ref()).map(Response::new).map_err(status)
    }

    async fn list_containers(
        &self,
        request: Request<ListContainersRequest>,
    ) -> Answer<ListContainersResponse> {
        let containers = self.0.list_containers(&request.into_inner().filter.unwrap_or_default());
        Ok(Response::new(ListContainersResponse { containers }))
    }

    async fn exec_sync(&self, request: Request<ExecSyncRequest>) -> Answer<ExecSyncResponse> {
        self.0.exec_sync(request.into_inner()).await.map(Response::new)
    }

    async fn exec(&self, request: Request<ExecRequest>) -> Answer<ExecResponse> {
        let job = self.0.exec(request.into_inner()).map_err(status)?;
        Ok(Response::new(ExecResponse { url: self.0.streams.url(job)? }))
    }

    async fn attach(&self, request: Request<AttachRequest>) -> Answer<AttachResponse> {
        let job = self.0.attach(request.into_inner()).map_err(status)?;
        Ok(Response::new(AttachResponse { url: self.0.streams.url(job)? }))
    }

    async fn port_forward(
        &self,
        request: Request<PortForwardRequest>,
    ) -> Answer<PortForwardResponse> {
        let job = self.0.port_forward(request.get_ref()).map_err(status)?;
        Ok(Response::new(PortForwardResponse { url: self.0.streams.url(job)? }))
    }

    async fn container_stats(
        &self,
        request: Request<ContainerStatsRequest>,
    ) -> Answer<ContainerStatsResponse> {
        self.block(request, |node, request| {
            Ok(ContainerStatsResponse { stats: Some(node.container_stats(&request.container_id)?) })
        })
        .await
    }

    async fn list_container_stats(
        &self,
        request: Request<ListContainerStatsRequest>,
    ) -> Answer<ListContainerStatsResponse> {
        self.block(request, |node, request| {
            let stats = node.list_container_stats(request.filter.unwrap_or_default());
            Ok(ListContainerStatsResponse { stats })
        })
        .await
    }

    async fn pod_sandbox_stats(
        &self,
        request: Request<PodSandboxStatsRequest>,
    ) -> Answer<PodSandboxStatsResponse> {
        self.block(request, |node, request| {
            Ok(PodSandboxStatsResponse {
                stats: Some(node.sandbox_stats(&request.pod_sandbox_id)?),
            })
        })
        .await
    }

    async fn list_pod_sandbox_stats(
        &self,
        request: Request<ListPodSandboxStatsRequest>,
    ) -> Answer<ListPodSandboxStatsResponse> {
        self.block(request, |node, request| {
            let stats = node.list_sandbox_stats(&request.filter.unwrap_or_default());
            Ok(ListPodSandboxStatsResponse { stats })
        })
        .await
    }

    type GetContainerEventsStream = BoxStream<'static, Reply<ContainerEventResponse>>;

    /// A client that falls behind gets an error, so that it lists afresh instead of missing events.
    async fn get_container_events(
        &self,
        _: Request<GetEventsRequest>,
    ) -> Answer<Self::GetContainerEventsStream> {
        let events = BroadcastStream::new(self.0.view.subscribe()).map(|event| match event {
            Ok(event) => Ok(Arc::unwrap_or_clone(event)),
            Err(_) => Err(Status::data_loss("events were not read in time")),
        });
        Ok(Response::new(events.boxed()))
    }

    async fn checkpoint_container(
        &self,
        _: Request<CheckpointContainerRequest>,
    ) -> Answer<CheckpointContainerResponse> {
        Err(Status::unimplemented("podrun cannot checkpoint containers"))
    }

    async fn list_metric_descriptors(
        &self,
        _: Request<ListMetricDescriptorsRequest>,
    ) -> Answer<ListMetricDescriptorsResponse> {
        Err(Status::unimplemented("podrun has statistics, but no metrics"))
    }

    async fn list_pod_sandbox_metrics(
        &self,
        _: Request<ListPodSandboxMetricsRequest>,
    ) -> Answer<ListPodSandboxMetricsResponse> {
        Err(Status::unimplemented("podrun has statistics, but no metrics"))
    }
}

#[tonic::async_trait]
impl ImageService for Service {
    async fn pull_image(&self, request: Request<PullImageRequest>) -> Answer<PullImageResponse> {
        self.block(request, |node, request| {
            Ok(PullImageResponse { image_ref: node.pull_image(request)? })
        })
        .await
    }

    async fn image_status(
        &self,
        request: Request<ImageStatusRequest>,
    ) -> Answer<ImageStatusResponse> {
        self.block(request, Node::image_status).await
    }

    async fn list_images(&self, request: Request<ListImagesRequest>) -> Answer<ListImagesResponse> {
        self.block(request, |node, request| {
            let images = node.list_images(request.filter.and_then(|filter| filter.image))?;
            Ok(ListImagesResponse { images })
        })
        .await
    }

    async fn remove_image(
        &self,
        request: Request<RemoveImageRequest>,
    ) -> Answer<RemoveImageResponse> {
        self.block(request, |node, request| {
            node.remove_image(request.image).map(|()| RemoveImageResponse {})
        })
        .await
    }

    async fn image_fs_info(
        &self,
        request: Request<ImageFsInfoRequest>,
    ) -> Answer<ImageFsInfoResponse> {
        self.block(request, |node, _| node.image_filesystem()).await
    }
}
